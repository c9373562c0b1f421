package engine

import (
	"context"
	"sync"
	"sync/atomic"
)

// WaitList is the goroutines that wait for one thing, oldest first. The lock
// under which they wait guards it. Each operation costs the same for any length.
type WaitList struct {
	wakes       uint64 // a waiter that polls watches this
	polled      bool   // one does
	first, last *sleeper
}

type sleeper struct {
	prev, next *sleeper
	wake       chan struct{}
	among      *sleepers
}

// sleepers counts those of all the lists under one lock.
type sleepers struct {
	asleep atomic.Int32
	waking atomic.Int32 // woken, and not yet running
	spare  *sleeper
}

// WakeOne ends the wait that is polling, which costs nothing, or else the oldest.
// That waiter passes the wake-up on, if it leaves something for others.
func (l *WaitList) WakeOne() {
	l.wakes++
	if l.first != nil && !l.polled {
		l.wakeFirst()
	}
}

// WakeAll ends every wait.
func (l *WaitList) WakeAll() {
	l.wakes++
	for l.first != nil {
		l.wakeFirst()
	}
}

func (l *WaitList) wakeFirst() {
	s := l.first
	l.remove(s)
	s.among.waking.Add(1)
	s.wake <- struct{}{}
}

func (l *WaitList) add(s *sleeper) {
	s.prev, s.next = l.last, nil
	if l.last == nil {
		l.first = s
	} else {
		l.last.next = s
	}
	l.last = s
	s.among.asleep.Add(1)
}

func (l *WaitList) remove(s *sleeper) {
	if s.prev == nil {
		l.first = s.next
	} else {
		s.prev.next = s.next
	}
	if s.next == nil {
		l.last = s.prev
	} else {
		s.next.prev = s.prev
	}
	s.among.asleep.Add(-1)
}

// sleep drops mu until l is woken or ctx ends.
func (all *sleepers) sleep(ctx context.Context, mu sync.Locker, l *WaitList) (err error) {
	s := all.spare
	if s == nil {
		s = &sleeper{wake: make(chan struct{}, 1), among: all}
	}
	all.spare = s.next
	l.add(s)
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
