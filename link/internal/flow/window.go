// Package flow is link's flow control. It keeps accounts and says what is to be done;
// its callers hold the locks, wait and send.
//
// Every limit is a window, from which claims are granted in order. A message needs room
// in the window of its route: the peer's inbox, or one of its mailboxes. One for a
// mailbox also needs room in the window that all mailboxes share, which the receiver
// refills only from its node's budget. A message that is too large for these, or that
// finds the shared window dry, is offered, and the receiver claims its room in the budget.
package flow

import (
	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

const (
	// InboxWindow bounds a peer's small messages and calls that Recv has not returned.
	InboxWindow = 264 << 10
	// SharedWindow bounds those for mailboxes that the budget has not taken over.
	SharedWindow = 512 << 10
	// StreamWindow is the window of each direction of a stream.
	StreamWindow = 1 << 20
	// MostMailboxes is how many a peer may have open for tags.
	MostMailboxes = 1 << 18

	// Overhead is what a message costs of a window beyond its size.
	Overhead = 16
	// StreamCost is what a call with a stream costs more. While it waits in an inbox, its
	// stream may take a page of memory for a message that costs next to nothing.
	StreamCost = 1 << 10
	// Credit goes back a quarter of a window at a time, since each costs the receiver a write.
	// A sender that is short of credit has more than that out, so it never waits for the remainder.
	creditSteps = 4
)

// Cost is what a message takes of a window.
func Cost(h wire.Header, size int) int {
	if h.Kind() == wire.StreamCall {
		size += StreamCost
	}
	return size + Overhead
}

// window is a limit, and the claims that wait for a part of it.
type window struct {
	limit, used int
	loose       bool // a claim fits while any room is left, so none is too large
	waiting     line.Line[claim]
	woken       *claim // at a sender: it is granted, and its goroutine has yet to run
}

// claim is a part of a window, or a place in its line.
type claim struct {
	window  *window // nil unless it holds or waits
	size    int
	spot    line.Spot[claim]
	onGrant func()
	of      *Account // nil at a sender
	inbox   bool     // it is for a message that Node.Recv would return
}

func (w *window) fits(size int) bool {
	if w.loose {
		return w.used < w.limit
	}
	return w.used+size <= w.limit
}

// open reports that size can be taken at once. The line may be passed only while it is moving.
func (w *window) open(size int) bool { return (w.waiting.Empty() || w.woken != nil) && w.fits(size) }

// free never goes below zero. A mailbox also gives credit for messages that were
// sent before their sender had heard of it, and so took nothing from its window.
func (w *window) free(size int) { w.used = max(w.used-size, 0) }

func (w *window) canGrant() bool {
	first := w.waiting.First()
	return first != nil && w.fits(first.size)
}

// grant gives the first claim its part, or else gives nil.
func (w *window) grant() *claim {
	if !w.canGrant() {
		return nil
	}
	c := w.waiting.First()
	w.waiting.Remove(&c.spot)
	w.used += c.size
	return c
}

// hold joins w's line, unless c has done so, and reports whether c has its part.
func (c *claim) hold(w *window, size int) bool {
	switch {
	case c.window != nil:
	case w.open(size):
		c.window, c.size = w, size
		w.used += size
	default:
		c.window, c.size = w, size
		w.waiting.Push(&c.spot, c)
	}
	return c.granted()
}

func (c *claim) granted() bool { return c.window != nil && !c.spot.InLine() }

// leave ends c, granted or not.
func (c *claim) leave() {
	if c.granted() {
		c.window.free(c.size)
	} else if c.window != nil {
		c.window.waiting.Remove(&c.spot)
	}
	c.window = nil
}

// Debt is what a receiver has freed of a window, and not yet given back as credit.
type Debt struct{ step, owed int }

// NewDebt is for a window of this limit.
func NewDebt(limit int) Debt { return Debt{step: max(limit/creditSteps, 1)} }

// Add counts room that has been freed.
func (d *Debt) Add(cost int) { d.owed += cost }

// Due reports that it is time for credit.
func (d *Debt) Due() bool { return d.owed >= d.step }

// Pay gives all that is owed, for the caller to send as credit.
func (d *Debt) Pay() (credit int) {
	credit, d.owed = d.owed, 0
	return credit
}
