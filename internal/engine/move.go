package engine

import "github.com/ucxrx/ucxrx/internal/ucx"

// Move is a send or a receive that no goroutine waits for, and that can mostly give
// its memory back at any time: it shows UCX an address only where that saves a copy.
// It runs one operation at a time. Every method needs the worker's lock.
type Move struct {
	// OnEnd runs under the lock, and must not block. Size is that of what was received.
	OnEnd func(size int, err error)

	w  *Worker
	op *op // nil unless in flight
}

// InFlight is true from the start until OnEnd.
func (m *Move) InFlight() bool { return m.op != nil }

// Holds reports whether it keeps its buffers from closing.
func (m *Move) Holds() bool { return m.op != nil && len(m.op.buffers) > 0 }

// Send starts one message. OnEnd follows only if it is then InFlight.
func (m *Move) Send(ep *Endpoint, tag uint64, parts []Part) error {
	o, err := ep.admitParts(parts)
	if err != nil {
		return err
	}
	o, err = ep.startSpans(o, ucx.Label{Tag: tag}, ep.overMemory || !hasLargeSpans(o.c.Spans()))
	if o != nil {
		m.w, m.op, o.owner = ep.w, o, m
	}
	return err
}

// Receive posts a receive for the message with this tag, which ep's peer will send.
func (m *Move) Receive(ep *Endpoint, tag uint64, parts []Part) error {
	o, err := ep.w.admitReceive(parts)
	if err != nil {
		return err
	}
	if err = ep.w.post(o, m, tag, ^uint64(0), !ep.overRDMA || !hasLargeSpans(o.c.Spans())); err == nil {
		m.w, m.op = ep.w, o
	}
	return err
}

func (m *Move) finish(c *ucx.Op, err error) {
	m.op = nil
	_, size := c.Message()
	m.OnEnd(size, err)
}

// LetGo gives the buffers back, unless UCX has their addresses, and reports whether
// it did so now. A send goes on from a copy, and a receive discards the rest.
func (m *Move) LetGo() bool {
	o := m.op
	if !m.Holds() || !o.packed {
		return false
	}
	if o.kind == opReceive {
		o.giveBack()
		return true
	}
	stage, err := m.w.stages.Get(max(o.c.Spans().Size(), 1))
	if err != nil {
		return false
	}
	o.stage = stage
	o.c.Spans().MoveTo(stage)
	o.releaseBuffers()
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
	m.op = nil
	return true
}
