package wait

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/internal/line"
)

// List is the goroutines that wait for one thing, oldest first. The lock
// under which they wait guards it. Each operation costs the same for any length.
type List struct {
	wakes  uint64
	polled bool
	asleep line.Line[sleeper]
}

type sleeper struct {
	spot  line.Spot[sleeper]
	next  *sleeper // among the spares
	wake  chan struct{}
	among *Sleepers
}

// Sleepers counts those of all the lists under one lock.
type Sleepers struct {
	asleep atomic.Int32
	waking atomic.Int32
	spare  *sleeper
}

// Asleep is how many goroutines sleep.
func (all *Sleepers) Asleep() int { return int(all.asleep.Load()) }

// Waking is how many have been woken, and are not yet running.
func (all *Sleepers) Waking() int { return int(all.waking.Load()) }

// Wakes rises with each wake-up, which is how a waiter that polls learns of it.
func (l *List) Wakes() uint64 { return l.wakes }

// SetPolled says whether one of the list's waiters is polling.
func (l *List) SetPolled(polled bool) { l.polled = polled }

// WakeOne ends the wait that is polling, which costs nothing, or else the oldest.
// That waiter passes the wake-up on, if it leaves something for others.
func (l *List) WakeOne() {
	l.wakes++
	if !l.asleep.Empty() && !l.polled {
		l.wakeFirst()
	}
}

// WakeAll ends every wait.
func (l *List) WakeAll() {
	l.wakes++
	for !l.asleep.Empty() {
		l.wakeFirst()
	}
}

func (l *List) wakeFirst() {
	s := l.asleep.First()
	l.remove(s)
	s.among.waking.Add(1)
	s.wake <- struct{}{}
}

func (l *List) remove(s *sleeper) {
	l.asleep.Remove(&s.spot)
	s.among.asleep.Add(-1)
}

// Sleep drops mu until l is woken or ctx ends.
func (all *Sleepers) Sleep(ctx context.Context, mu sync.Locker, l *List) (err error) {
	s := all.spare
	if s == nil {
		s = &sleeper{wake: make(chan struct{}, 1), among: all}
	}
	all.spare = s.next
	l.asleep.Push(&s.spot, s)
	all.asleep.Add(1)
	mu.Unlock()
	woken := s.block(ctx)
	mu.Lock()
	switch {
	case woken:
		all.waking.Add(-1)
	case len(s.wake) > 0: // woken meanwhile, and the wake-up must not be lost
		<-s.wake
		all.waking.Add(-1)
	default:
		l.remove(s)
		err = ctx.Err()
	}
	s.next = all.spare
	all.spare = s
	return err
}

func (s *sleeper) block(ctx context.Context) (woken bool) {
	done := ctx.Done()
	if done == nil { // spares the select
		<-s.wake
		return true
	}
	select {
	case <-s.wake:
		return true
	case <-done:
		return false
	}
}
