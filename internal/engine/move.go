package engine

import (
	"runtime"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Move is a send or a receive that no goroutine waits for, and that can mostly give
// its memory back at any time: it shows UCX an address only where that saves a copy.
// It runs one operation at a time. Every method needs the worker's lock, and none polls.
type Move struct {
	// OnEnd runs under the lock, and must not block. A receive gives it the tag and the size.
	OnEnd func(tag uint64, size int, err error)

	w      *Worker
	op     *op  // nil unless in flight
	holds  bool // it uses its caller's memory
	pinner runtime.Pinner
}

// InFlight is true from the start until OnEnd, which follows a send only if it was InFlight.
func (m *Move) InFlight() bool { return m.op != nil }

// SendPooled sends the first size bytes of a buffer from the worker's pool. If the
// send is then InFlight, it has taken the buffer over.
func (m *Move) SendPooled(ep *Endpoint, tag uint64, buffer []byte, size int) error {
	const mostInline = 128 // more than any transport takes in a descriptor
	if size <= mostInline && ep.state == open && ep.unsettled.Empty() && ep.c.TryInline(tag, buffer[:size]) {
		ep.sends++
		return nil
	}
	o, err := ep.admit()
	switch {
	case err != nil:
		return err
	case size > smallMax && ep.onlyCopies && ep.canPack(): // copy.c beats UCX's copy
		o.c.Spans().Replace(buffer[:size])
		o, err = ep.startSpans(o, ucx.Label{Tag: tag}, true)
	default:
		o, err = ep.begun(o, opSend, ep.c.SendDirect(o.c, ucx.Label{Tag: tag}, buffer[:size]))
	}
	if o != nil {
		o.stage = buffer
		m.own(ep.w, o, false)
	}
	return err
}

// SendSlices sends any memory. Where UCX would not copy it anyway, it sends a copy. Unlike
// a Send, it keeps the lock for that, so that no other message can take its place in the order.
func (m *Move) SendSlices(ep *Endpoint, tag uint64, slices [][]byte) error {
	if !ep.canPack() {
		stage, err := ep.w.stages.Get(iov.Size(slices))
		if err == nil {
			return m.sendStage(ep, tag, stage, iov.Gather(stage, slices))
		}
		if !ep.canTakeBack() { // else packing does without a buffer, though it is slower here
			return err
		}
	}
	o, err := ep.admit()
	if err == nil {
		err = o.pinSpans(&m.pinner, slices)
	}
	if err != nil {
		return err
	}
	if o, err = ep.startSpans(o, ucx.Label{Tag: tag}, true); o == nil {
		m.pinner.Unpin()
		return err
	}
	m.own(ep.w, o, true)
	return nil
}

func (m *Move) sendStage(ep *Endpoint, tag uint64, stage []byte, size int) error {
	err := m.SendPooled(ep, tag, stage, size)
	if !m.InFlight() {
		ep.w.stages.Put(stage)
	}
	return err
}

// SendSpans sends spans of a Buffer.
func (m *Move) SendSpans(ep *Endpoint, tag uint64, b *Buffer, spans [][]byte) error {
	o, err := ep.admit()
	if err == nil {
		err = o.borrowSpans(b, spans)
	}
	if err != nil {
		return err
	}
	if o, err = ep.startSpans(o, ucx.Label{Tag: tag}, ep.overMemory || !hasLargeSpans(o.c.Spans())); o != nil {
		m.own(ep.w, o, true)
	}
	return err
}

// Receive posts a receive for a message that ep's peer will send. Its spans lie in b
// or, if that is nil, in a buffer from the worker's pool.
func (m *Move) Receive(ep *Endpoint, tag, mask uint64, b *Buffer, spans [][]byte) error {
	o, err := ep.w.admit()
	if err == nil {
		err = o.borrowSpans(b, spans)
	}
	if err == nil {
		err = ep.w.post(o, m, tag, mask, !ep.overRDMA || !hasLargeSpans(o.c.Spans()))
	}
	if err == nil {
		m.own(ep.w, o, true)
	}
	return err
}

func (m *Move) own(w *Worker, o *op, holds bool) { m.w, m.op, m.holds, o.owner = w, o, holds, m }

func (m *Move) finish(c *ucx.Op, err error) {
	m.op, m.holds = nil, false
	m.pinner.Unpin()
	tag, size := c.Message()
	m.OnEnd(tag, size, err)
}

// LetGo ends the use of the caller's memory, and reports false if it cannot: UCX has
// the addresses of a Buffer or a receive. A send goes on from a copy, and a receive
// discards the rest.
func (m *Move) LetGo() bool {
	switch o := m.op; {
	case !m.holds:
	case !o.packed:
		return false
	case o.kind == opReceive:
		o.giveBack()
	default:
		stage, err := m.w.stages.Get(o.c.Spans().Size())
		if err != nil {
			o.endpoint.end(broken, err) // the only other way to take the memory back
			return true
		}
		o.stage = stage
		o.c.Spans().MoveTo(stage)
		o.releaseBuffers()
		m.pinner.Unpin()
	}
	m.holds = false
	return true
}

// Cancel withdraws a receive, with no OnEnd, unless a message has matched it.
func (m *Move) Cancel() bool {
	o := m.op
	if o == nil || o.kind != opReceive {
		return false
	}
	o.owner = nil
	if !m.w.cancelReceive(o, nil) {
		o.owner = m
		return false
	}
	m.op, m.holds = nil, false
	return true
}
