package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// This file is an active message's way: C's handler puts it in a slot of the inbox,
// RecvActive takes that out, and Release offers it again. See fetch.go for large data.

const (
	// keptSlots bounds those that outlast a burst, and keptData the size of each.
	keptSlots = 2 * ucx.InboxDepth
	keptData  = 64 << 10
)

// inbox is the part of a Worker that receives active messages.
type inbox struct {
	c     *ucx.Inbox
	q     *Queue
	loss  error    // for the next receive that finds no message
	spare *arrival // linked by next
}

// arrival is an active message that the user holds. It is recycled.
type arrival struct {
	w    *Worker
	gen  uint64 // rises at Release, which ends its Message
	slot *ucx.Op
	next *arrival
	fetch
}

// Message is an active message, or the zero value.
type Message struct {
	a       *arrival
	gen     uint64
	size    int
	id      uint16
	offered bool // the data did not come with the header
}

var errReleased = errors.New("ucp: the active message has been released, or is a zero value: use it before Release")

func (w *Worker) openInbox() error {
	c, s := w.c.NewInbox()
	if s != ucx.OK {
		return s
	}
	in := &inbox{c: c, q: &Queue{Queue: c.Queue(), w: w}}
	in.q.owner = Owner{Collect: in.q.Receivers.WakeOne, Traffic: func() {}, Loss: in.noteLoss, Close: in.close}
	w.inbox, w.queues = in, append(w.queues, in.q)
	return nil
}

func (in *inbox) noteLoss(err error) {
	in.loss = err
	in.q.Receivers.WakeAll()
}

// close leaves the slots, since messages arrive until the worker is destroyed.
func (in *inbox) close() {
	in.q.closed = true
	in.q.Receivers.WakeAll()
}

// dropSlots refuses nothing, so that a sender whose data was on offer sees a failure.
func (in *inbox) dropSlots() {
	for _, next := range []func() *ucx.Op{in.c.Next, in.q.NextSpare} {
		for slot := next(); slot != nil; slot = next() {
			slot.Destroy()
		}
	}
}

// RecvActive returns the next active message.
func (w *Worker) RecvActive(ctx context.Context) (Message, error) {
	in := w.inbox
	if in == nil {
		return Message{}, errNoInbox
	}
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	var err error
	for !in.q.closed {
		slot := in.c.Next()
		if slot != nil {
			return in.hold(slot), nil
		}
		if err == nil {
			err, in.loss = in.loss, nil
		}
		if err != nil {
			return Message{}, err
		}
		err = in.q.Wait(ctx, ucx.First)
	}
	return Message{}, errWorkerClosed
}

func (in *inbox) hold(slot *ucx.Op) Message {
	w := in.q.w
	if in.q.HasNews() {
		in.q.Receivers.WakeOne()
	}
	if w.stalled || w.c.HoldsBack() { // the inbox may have been full, and now has room
		w.touch()
	}
	a := in.spare
	if a == nil {
		a = &arrival{w: w}
	}
	in.spare, a.slot = a.next, slot
	id, size := slot.Message()
	return Message{a: a, gen: a.gen, size: size, id: uint16(id), offered: slot.Offered()}
}

// ID is what the sender gave.
func (m Message) ID() uint16 { return m.id }

// Size is that of the data.
func (m Message) Size() int { return m.size }

// Header panics after Release, as a use of freed memory should.
func (m Message) Header() []byte {
	if m.a == nil {
		return nil
	}
	if m.a.gen != m.gen {
		panic("ucp: ActiveMessage.Header after Release: copy what you need before releasing")
	}
	return m.a.slot.Header()
}

// lock takes the worker's lock, unless the message is no longer held.
func (m Message) lock() error {
	if m.a == nil {
		return errReleased
	}
	m.a.w.mu.Lock()
	if m.a.gen != m.gen {
		m.a.w.mu.Unlock()
		return errReleased
	}
	return nil
}

// Sender gives the endpoint to reply on.
func (m Message) Sender() (*Endpoint, error) {
	if err := m.lock(); err != nil {
		return nil, err
	}
	w, serial := m.a.w, m.a.slot.Sender()
	defer w.mu.Unlock()
	switch {
	case serial == 0:
		return nil, errors.New("ucp: the sender allowed no reply: it must set Active.Reply, or in C UCP_AM_SEND_FLAG_REPLY")
	case w.closing:
		return nil, errWorkerClosed
	}
	if ep := w.endpoints[serial]; ep != nil {
		return ep, nil
	}
	c := w.c.Adopt(serial)
	if c == nil {
		return nil, fmt.Errorf("ucp: %w: the connection that the message came on has ended", ErrPeerGone)
	}
	ep := w.newEndpoint(c, EndpointConfig{Linger: DefaultLinger})
	if c.Greeting() != 0 {
		ep.takeGreeting()
	} else if !w.context.nativePeers {
		ep.controlFlow()
	}
	return ep, nil
}

// Release ends the message, and refuses data that is still on offer.
func (m Message) Release() {
	if m.lock() != nil {
		return
	}
	a, w, in := m.a, m.a.w, m.a.w.inbox
	defer w.mu.Unlock()
	a.gen++
	if m.offered {
		a.endFetch()
	}
	switch {
	case w.c == nil:
		a.slot.Destroy()
	case in.c.Slots() > keptSlots || len(a.slot.Data()) > keptData:
		in.c.Drop(a.slot)
	default:
		in.q.Push(a.slot)
		a.next, in.spare = in.spare, a
	}
}
