package engine

import (
	"context"
	"fmt"
	"runtime"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

const (
	// smallMax is the largest slice that is copied, if at all, under the lock.
	smallMax = 16 << 10
	// maxAbandoned is how many bytes cancelled Sends may leave with UCX, for each
	// endpoint, before Send waits. Each counts as at least minAbandoned.
	maxAbandoned = 64 << 20
	minAbandoned = 4 << 10
)

// Send returns when UCX is done with the message, and never keeps p.
func (ep *Endpoint) Send(ctx context.Context, tag uint64, p []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := ep.w
	w.mu.Lock()
	if ep.state == open && ep.unsettled.Empty() && !w.closing && ep.c.GoesInline(len(p)) {
		if ep.c.TryInline(tag, p) {
			ep.sends++
			w.afterSend()
			w.mu.Unlock()
			return nil
		}
	}
	err := ep.SendLocked(ctx, tag, p)
	w.mu.Unlock()
	return err
}

// SendLocked is Send for a message that may have to wait. It may drop the lock.
func (ep *Endpoint) SendLocked(ctx context.Context, tag uint64, p []byte) error {
	if len(p) > smallMax {
		return ep.sendLarge(ctx, ucx.Label{Tag: tag}, [][]byte{p})
	}
	o, err := ep.admitSend(ctx)
	if err != nil {
		return err
	}
	return ep.finishSmall(ctx, o, ep.c.SendSmall(o.c, tag, p), len(p))
}

func (ep *Endpoint) sendLarge(ctx context.Context, label ucx.Label, parts [][]byte) error {
	o, err := ep.admitSend(ctx)
	switch {
	case err != nil:
		return err
	case ep.canPack():
		return ep.sendPacked(ctx, o, label, parts)
	default:
		return ep.sendStaged(ctx, label, parts)
	}
}

func (ep *Endpoint) admitSend(ctx context.Context) (*op, error) {
	for ep.abandoned >= maxAbandoned && ep.state == open {
		if err := ep.w.Await(ctx, &ep.changed, ucx.First); err != nil {
			return nil, err
		}
	}
	return ep.admit()
}

func (ep *Endpoint) admit() (*op, error) {
	if ep.state != open {
		return nil, ep.cause
	}
	return ep.w.admit()
}

// begun takes UCX's answer to a send or a flush, and returns o if it is in flight.
func (ep *Endpoint) begun(o *op, kind opKind, s ucx.Status) (*op, error) {
	if kind == opSend {
		ep.sends++
	}
	switch s {
	case ucx.OK:
		return nil, nil
	case ucx.InProgress:
		ep.w.takeOp(o, kind)
		ep.list(o)
		return o, nil
	case ucx.NoMemory:
		return nil, ep.failure(s)
	default:
		ep.end(broken, ep.failure(s))
		return nil, ep.cause
	}
}

func (ep *Endpoint) list(o *op) {
	o.endpoint, o.seq = ep, ep.sends
	ep.unsettled.Push(&o.spot, o)
	*ep.count(o)++
}

func (ep *Endpoint) count(o *op) *int {
	if o.kind == opSend {
		return &ep.sending
	}
	return &ep.flushing
}

func (ep *Endpoint) unlist(o *op) {
	ep.unsettled.Remove(&o.spot)
	if o.abandoned > 0 {
		ep.abandoned -= o.abandoned
		ep.changed.WakeAll()
	}
	o.abandoned = 0
	*ep.count(o)--
}

// finishSmall waits for a send of size bytes, which UCX has answered with s.
func (ep *Endpoint) finishSmall(ctx context.Context, o *op, s ucx.Status, size int) error {
	w, gen := ep.w, o.gen
	o, err := ep.begun(o, opSend, s)
	w.afterSend()
	if o == nil {
		return err
	}
	_, err = ep.waitSend(ctx, o, gen, size)
	return err
}

// afterSend follows a small send. There is news if that has asked for a grant, or has
// progressed while it waited for its transport.
func (w *Worker) afterSend() {
	if w.c.HasNews() {
		w.collectAfterSend()
	}
}

func (w *Worker) collectAfterSend() {
	w.visit()
	w.hadTraffic = true
	w.collect()
	w.pollForGrants()
}

// waitSend also reports whether it leaves the send in flight.
func (ep *Endpoint) waitSend(ctx context.Context, o *op, gen uint64, size int) (inFlight bool, err error) {
	err = ep.w.waitOp(ctx, o, gen)
	if err == nil || o.err != nil {
		return false, err
	}
	o.abandoned = max(size, minAbandoned)
	ep.abandoned += o.abandoned
	if ep.c.HeldBack() {
		err = fmt.Errorf("%w: %w", err, errHeldBack)
	}
	return true, fmt.Errorf("ucp: send: %w; %w", err, ErrInFlight)
}

// canPack is true only where UCX would copy anyway.
func (ep *Endpoint) canPack() bool { return ep.overMemory && ep.canTakeBack() }

// canTakeBack reports whether a forced close would take a slice back from UCX. A
// parting endpoint, which has had no answer, cannot.
func (ep *Endpoint) canTakeBack() bool { return ep.byAddress && ep.cfg.DetectFailure && ep.answered() }

// sendPacked lets UCX copy from parts as it goes, and copies them only if cancelled.
func (ep *Endpoint) sendPacked(ctx context.Context, o *op, label ucx.Label, parts [][]byte) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	if err := o.pinSpans(&pinner, parts); err != nil {
		return err
	}
	spans := o.c.Spans()
	size := spans.Size()
	o, err := ep.startSpans(o, label, true)
	if o == nil {
		return err
	}
	gen := o.gen
	inFlight, err := ep.waitSend(ctx, o, gen, size)
	if !inFlight {
		return err
	}
	stage, stageErr := ep.w.stage(parts)
	switch {
	case stageErr != nil:
		ep.end(broken, stageErr) // the only other way to take the parts back
	case o.gen != gen || o.err != nil: // it ended during the copy
		ep.w.stages.Put(stage)
	default:
		o.stage = stage
		spans.Replace(stage[:size])
	}
	return err
}

// sendStaged sends a copy, which UCX may register with a device. It must not
// register Go's memory: it would go on using pages that Go has given back.
func (ep *Endpoint) sendStaged(ctx context.Context, label ucx.Label, parts [][]byte) error {
	stage, err := ep.w.stage(parts)
	if err != nil {
		return ep.sendWithoutStage(ctx, label, parts, err)
	}
	size := iov.Size(parts)
	o, err := ep.admit()
	if err == nil {
		o, err = ep.begun(o, opSend, ep.c.SendDirect(o.c, label, stage[:size]))
	}
	if o == nil {
		ep.w.stages.Put(stage)
		return err
	}
	o.stage = stage
	_, err = ep.waitSend(ctx, o, o.gen, size)
	return err
}

// sendWithoutStage packs, which is slower off shared memory but needs no buffer.
func (ep *Endpoint) sendWithoutStage(ctx context.Context, label ucx.Label, parts [][]byte, shortage error) error {
	if !ep.canTakeBack() {
		return shortage
	}
	o, err := ep.admit()
	if err != nil {
		return err
	}
	return ep.sendPacked(ctx, o, label, parts)
}

// stage returns a buffer that starts with a copy of parts. It drops the lock.
func (w *Worker) stage(parts [][]byte) ([]byte, error) {
	w.mu.Unlock()
	defer w.mu.Lock()
	stage, err := w.stages.Get(iov.Size(parts))
	if err == nil {
		iov.Gather(stage, parts)
	}
	return stage, err
}
