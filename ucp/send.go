package ucp

import (
	"context"
	"fmt"
	"runtime"
	"unsafe"
)

// maxLeft is how many bytes cancelled Sends may leave with UCX, for each
// endpoint, before Send waits. Each counts as at least minLeft.
const (
	maxLeft = 64 << 20
	minLeft = 4 << 10
)

// Send sends p with tag t. It returns when UCX is done with the message, so a
// slow receiver slows the sender; that is not yet proof of delivery. It never
// keeps p, which may be any memory.
//
// When ctx ends, only the wait does: the message may still arrive, whole and
// unaltered, from a copy (see ErrInFlight). While an endpoint has 64 MiB of such copies, Send
// waits before it starts.
func (ep *Endpoint) Send(ctx context.Context, t Tag, p []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := ep.w
	w.mu.Lock()
	var err error
	if n := len(w.ops.free); n > 0 && len(p) <= smallMax && ep.sendsFreely() {
		// The commonest case of send, spelled out: each call here shows in the latency.
		o := w.ops.free[n-1]
		if s := cSendSmall(ep.c, o.c, t, p); s == statusOK {
			ep.sends++
		} else {
			err = ep.finishSend(ctx, o, s, len(p))
		}
	} else {
		err = ep.send(ctx, t, p)
	}
	w.mu.Unlock()
	return err
}

func (ep *Endpoint) sendsFreely() bool {
	return ep.refusal == nil && ep.oldest == nil && !ep.w.closing
}

func (ep *Endpoint) send(ctx context.Context, t Tag, p []byte) error {
	o, err := ep.admitSend(ctx)
	switch {
	case err != nil:
		return err
	case len(p) <= smallMax:
		return ep.finishSend(ctx, o, cSendSmall(ep.c, o.c, t, p), len(p))
	case ep.canPack():
		return ep.sendPacked(ctx, o, t, p)
	default:
		return ep.sendStaged(ctx, t, p)
	}
}

func (ep *Endpoint) admitSend(ctx context.Context) (*op, error) {
	for ep.left >= maxLeft && ep.refusal == nil {
		if err := ep.w.await(ctx, &ep.settled, false); err != nil {
			return nil, err
		}
	}
	return ep.admit()
}

func (ep *Endpoint) admit() (*op, error) {
	if ep.refusal != nil {
		return nil, ep.refusal
	}
	return ep.w.admit()
}

// begun takes UCX's answer to a send or a flush, and returns o if it is in flight.
func (ep *Endpoint) begun(o *op, kind opKind, s status) (*op, error) {
	if kind == opSend {
		ep.sends++
	}
	switch s {
	case statusOK:
		return nil, nil
	case statusInProgress:
		ep.w.takeOp(o, kind)
		ep.list(o)
		return o, nil
	case statusNoMemory:
		return nil, s.endpointError()
	default:
		ep.fail(s.endpointError())
		return nil, ep.err
	}
}

func (ep *Endpoint) list(o *op) {
	o.endpoint, o.seq, o.prev, o.next = ep, ep.sends, ep.newest, nil
	if ep.newest == nil {
		ep.oldest = o
	} else {
		ep.newest.next = o
	}
	ep.newest = o
	*ep.count(o)++
}

func (ep *Endpoint) count(o *op) *int {
	if o.kind == opSend {
		return &ep.sending
	}
	return &ep.flushing
}

func (ep *Endpoint) unlist(o *op) {
	if o.prev == nil {
		ep.oldest = o.next
	} else {
		o.prev.next = o.next
	}
	if o.next == nil {
		ep.newest = o.prev
	} else {
		o.next.prev = o.prev
	}
	if o.left > 0 {
		ep.left -= o.left
		ep.w.fire(&ep.settled, true)
	}
	o.prev, o.next, o.left = nil, nil, 0
	*ep.count(o)--
}

// finishSend waits for a send of size bytes, which UCX has answered with s.
func (ep *Endpoint) finishSend(ctx context.Context, o *op, s status, size int) error {
	o, err := ep.begun(o, opSend, s)
	if o == nil {
		return err
	}
	_, err = ep.waitSend(ctx, o, size)
	return err
}

// waitSend also reports whether it leaves the send in flight.
func (ep *Endpoint) waitSend(ctx context.Context, o *op, size int) (left bool, err error) {
	if err = ep.w.waitOp(ctx, o, o.gen); err == nil || o.err != nil {
		return false, err
	}
	o.left = max(size, minLeft)
	ep.left += o.left
	return true, fmt.Errorf("ucp: send: %w; %w", err, ErrInFlight)
}

// canPack is false until the peer has answered: before that, giveUp cannot take the bytes back.
func (ep *Endpoint) canPack() bool { return ep.packs && ep.answered() }

func (ep *Endpoint) startPacked(o *op, t Tag, p []byte) (*op, error) {
	o.c.via = ep.failure.c
	return ep.begun(o, opSend, cSendSlice(ep.c, o.c, t, p))
}

// sendPacked lets UCX copy from p as it goes, and copies p only if cancelled.
func (ep *Endpoint) sendPacked(ctx context.Context, o *op, t Tag, p []byte) error {
	var pinner runtime.Pinner
	pinner.Pin(unsafe.SliceData(p))
	defer pinner.Unpin()
	o, err := ep.startPacked(o, t, p)
	if o == nil {
		return err
	}
	gen := o.gen
	left, err := ep.waitSend(ctx, o, len(p))
	if !left {
		return err
	}
	stage, stageErr := ep.w.stage(p)
	switch {
	case stageErr != nil:
		ep.fail(stageErr) // the only other way to take p back
	case o.gen != gen || o.err != nil: // it ended during the copy
		ep.w.stages.put(ep.w, stage)
	default:
		o.buffer, o.staged, o.c.data = stage, true, cData(stage.mem)
	}
	return err
}

// sendStaged sends a copy, which UCX may register with a device. It must not
// register Go's memory: it would go on using pages that Go has given back.
func (ep *Endpoint) sendStaged(ctx context.Context, t Tag, p []byte) error {
	stage, err := ep.w.stage(p)
	if err != nil {
		return err
	}
	o, err := ep.admit()
	if err == nil {
		o, err = ep.begun(o, opSend, cSendDirect(ep.c, o.c, t, stage.mem[:len(p)]))
	}
	if o == nil {
		ep.w.stages.put(ep.w, stage)
		return err
	}
	o.buffer, o.staged = stage, true
	_, err = ep.waitSend(ctx, o, len(p))
	return err
}

// Request is a send that was started. The zero Request has succeeded.
type Request struct {
	w   *Worker
	op  *op
	gen uint64
}

// StartSend starts sending the n bytes of b at off, in place and without
// waiting. They must not change until the send has ended. Waiting is optional:
// a failure also shows in Flush and Err. A worker takes up to 262,144 pending
// sends and receives.
func (ep *Endpoint) StartSend(t Tag, b *Buffer, off, n int) (Request, error) {
	p, err := b.borrow(off, n)
	if err != nil {
		return Request{}, err
	}
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	o, err := ep.admit()
	switch {
	case err != nil:
	case n > smallMax && ep.onlyCopies && ep.canPack(): // copy.c beats UCX's copy
		o, err = ep.startPacked(o, t, p)
	default:
		o, err = ep.begun(o, opSend, cSendDirect(ep.c, o.c, t, p))
	}
	if o == nil {
		b.giveBack()
		return Request{}, err
	}
	o.buffer = b
	return Request{w: ep.w, op: o, gen: o.gen}, nil
}

// Wait returns the send's result, as often as it is called. If ctx ends first,
// the send goes on, and goes on reading its buffer.
func (r Request) Wait(ctx context.Context) error {
	if r.op == nil {
		return nil
	}
	r.w.mu.Lock()
	defer r.w.mu.Unlock()
	return r.w.waitOp(ctx, r.op, r.gen)
}
