package link

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// A goroutine that waits polls a lane and handles whatever arrives, for itself
// or for others. When it tires, it sleeps, and the lanes' pumps take over.

const (
	// maxHot lanes are polled in turn while several are in use; the pumps have the rest.
	maxHot = 8
	// mixedWaits is how many waits do so after a change of lane, each for mixedSpin.
	mixedWaits = 64
	mixedSpin  = 50 * time.Microsecond
	// A goroutine that stays away for longAbsence while others sleep hands its lane to the pump.
	longAbsence = 20 * time.Microsecond
)

// waiting is the part of a Node that its waiters share.
type waiting struct {
	hot      []*lane // most recently used first
	mixed    int
	asleep   int
	woken    bool // a sleeper was, since the last wait
	leftAt   time.Time
	cameBack bool
	spare    []*waiter
}

type waitList []*waiter

// waiter is also the context of its own receive: one that ends when the waiter
// is woken, or when the pool has done its spinning and wants to sleep.
type waiter struct {
	context.Context
	wake     chan struct{}
	fired    atomic.Bool
	tired    bool
	sleeping bool
	frames   [32]rxpool.Message
}

var ended = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (w *waiter) Done() <-chan struct{} {
	w.tired = true
	return ended
}

func (w *waiter) Err() error {
	if w.tired || w.fired.Load() {
		return context.Canceled
	}
	return w.Context.Err()
}

func (n *Node) wakeOne(list *waitList) {
	if len(*list) == 0 {
		return
	}
	// One that is polling costs nothing to wake.
	i := max(slices.IndexFunc(*list, func(w *waiter) bool { return !w.sleeping }), 0)
	w := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	if w.fired.Store(true); w.sleeping {
		w.wake <- struct{}{}
		n.woken = true
	}
}

func (n *Node) wakeAll(list *waitList) {
	for len(*list) > 0 {
		n.wakeOne(list)
	}
}

func (n *Node) warm(l *lane) {
	if len(n.hot) > 0 && n.hot[0] == l {
		return
	}
	n.hot = slices.DeleteFunc(n.hot, func(other *lane) bool { return other == l })
	if n.hot = slices.Insert(n.hot[:min(len(n.hot), maxHot-1)], 0, l); len(n.hot) > 1 {
		n.mixed = mixedWaits
	}
}

// wait drops the lock until a frame has been handled, list is woken or ctx ends.
// It polls l or, if that is nil, the hot lanes. Callers check their condition again.
func (n *Node) wait(ctx context.Context, list *waitList, l *lane) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !n.leftAt.IsZero() {
		n.cameBack, n.leftAt = time.Since(n.leftAt) < longAbsence, time.Time{}
	}
	var w *waiter
	if last := len(n.spare) - 1; last >= 0 {
		w, n.spare = n.spare[last], n.spare[:last]
	} else {
		w = &waiter{wake: make(chan struct{}, 1)}
	}
	w.Context, w.tired = ctx, false
	w.fired.Store(false)
	*list = append(*list, w)

	l, got, err := n.poll(w, l)
	if got == 0 && err == nil && !w.fired.Load() {
		n.sleep(w)
	}
	if i := slices.Index(*list, w); i >= 0 {
		*list = slices.Delete(*list, i, i+1)
	}
	if got > 0 || err != nil {
		n.handlePolled(list, l, w.frames[:got], err)
	}
	w.Context = nil
	n.spare = append(n.spare, w)
	return nil
}

// handlePolled wakes nobody for the first thing that the caller can take itself.
func (n *Node) handlePolled(list *waitList, l *lane, frames []rxpool.Message, err error) {
	n.inbox.claimed = list == &n.inbox.receivers
	l.handle(frames, err)
	n.inbox.claimed = false
	if n.asleep > 0 {
		if !n.cameBack {
			l.pool.Ready()
		}
		n.leftAt = time.Now()
	}
}

// poll drops the lock. Its error is a loss; the pump deals with any other.
func (n *Node) poll(w *waiter, l *lane) (_ *lane, got int, err error) {
	var hot [maxHot]*lane
	lanes := append(hot[:0], l)
	if l == nil {
		lanes = append(hot[:0], n.hot[:min(len(n.hot), 1+n.mixed)]...)
		n.mixed = max(n.mixed-1, 0)
	}
	if len(lanes) == 0 {
		return nil, 0, nil
	}
	yield := n.woken
	n.woken = false
	n.mu.Unlock()
	if yield {
		runtime.Gosched() // the goroutine just woken is queued behind this one
	}
	if l = lanes[0]; len(lanes) == 1 {
		got, err = l.pool.RecvBatch(w, w.frames[:])
	} else {
		l, got, err = pollInTurn(w, lanes)
	}
	n.mu.Lock()
	if got == 0 {
		n.mixed = 0
	}
	if err != nil && (errors.Is(err, context.Canceled) || !errors.Is(err, ucp.ErrTruncated) && !errors.Is(err, ucp.ErrPeerGone)) {
		err = nil
	}
	return l, got, err
}

func pollInTurn(w *waiter, lanes []*lane) (*lane, int, error) {
	for start := time.Now(); w.Err() == nil && time.Since(start) < mixedSpin; {
		for _, l := range slices.Backward(lanes) { // the least recent first, for fairness
			if m, ok, err := l.pool.TryRecv(); err != nil {
				return l, 0, err
			} else if ok {
				w.frames[0] = m
				return l, 1, nil
			}
		}
	}
	for _, l := range lanes {
		l.pool.Ready()
	}
	return nil, 0, nil
}

func (n *Node) sleep(w *waiter) {
	w.sleeping = true
	n.asleep++
	n.mu.Unlock()
	select {
	case <-w.wake:
		n.mu.Lock()
	case <-w.Context.Done():
		if n.mu.Lock(); w.fired.Load() {
			<-w.wake
		}
	}
	w.sleeping = false
	n.asleep--
}
