package engine

import (
	"context"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Request is a send that was started. The zero Request has succeeded.
type Request struct {
	w   *Worker
	op  *op
	gen uint64
}

// StartSendLocked starts sending a part, in place. It keeps the lock.
func (ep *Endpoint) StartSendLocked(label ucx.Label, part Part) (Request, error) {
	b := part.Buffer
	p, err := b.slice(part.Offset, part.Len)
	if err != nil {
		return Request{}, err
	}
	if b.loan != nil || len(p) > smallMax {
		return ep.StartPartsLocked(label, []Part{part})
	}
	// The rest needs no spans, which would add a fifth to a small message's time.
	o, err := ep.admit()
	if err == nil {
		err = b.Borrow()
	}
	if err != nil {
		return Request{}, err
	}
	if o, err = ep.begun(o, opSend, ep.c.SendDirect(o.c, label, p)); o == nil {
		b.GiveBack()
		return Request{}, err
	}
	o.buffers = append(o.buffers, b)
	return Request{w: ep.w, op: o, gen: o.gen}, nil
}

// StartPartsLocked is StartSendLocked for a message in parts.
func (ep *Endpoint) StartPartsLocked(label ucx.Label, parts []Part) (Request, error) {
	o, err := ep.admitParts(parts)
	if err != nil {
		return Request{}, err
	}
	spans := o.c.Spans()
	scattered := spans.Count() > 1 && !hasLargeSpans(spans)
	copiedAnyway := spans.Size() > smallMax && ep.onlyCopies && ep.canPack() // and copy.c beats UCX's copy
	if o, err = ep.startSpans(o, label, scattered || copiedAnyway); o == nil {
		return Request{}, err
	}
	return Request{w: ep.w, op: o, gen: o.gen}, nil
}

func hasLargeSpans(s *ucx.Spans) bool { return s.Size() >= max(s.Count(), 1)*InPlaceFrom }

func (ep *Endpoint) admitParts(parts []Part) (*op, error) {
	o, err := ep.admit()
	if err == nil {
		err = o.borrow(parts)
	}
	return o, err
}

// startSpans returns o if it is in flight.
func (ep *Endpoint) startSpans(o *op, label ucx.Label, packed bool) (*op, error) {
	var s ucx.Status
	o.packed = packed || !ep.w.canPin(o)
	if o.packed {
		s = ep.c.SendPacked(o.c, label, ep.canPack())
	} else {
		s = ep.c.SendSpans(o.c, label)
	}
	if s != ucx.InProgress {
		o.packed = false
		o.giveBack()
	}
	return ep.begun(o, opSend, s)
}

// Wait returns the send's result, as often as it is called.
func (r Request) Wait(ctx context.Context) error {
	if r.op == nil {
		return nil
	}
	r.w.mu.Lock()
	defer r.w.mu.Unlock()
	return r.w.waitOp(ctx, r.op, r.gen)
}
