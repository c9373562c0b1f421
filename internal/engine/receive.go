package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Receive is one plain receive.
type Receive struct {
	w    *Worker
	op   *op // nil once ended
	tag  uint64
	size int
	err  error
	loss error // for the next Wait that finds no message
}

func checkFilter(tag, mask uint64) error {
	if tag&^mask != 0 {
		return fmt.Errorf("ucp: filter tag %#x has bits outside its mask %#x: widen the mask, or use Exact", tag, mask)
	}
	return nil
}

// StartRecv posts a receive that fills parts, in turn.
func (w *Worker) StartRecv(tag, mask uint64, parts ...Part) (*Receive, error) {
	if err := checkFilter(tag, mask); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	o, err := w.admitReceive(parts)
	if err != nil {
		return nil, err
	}
	r := &Receive{w: w, op: o, loss: w.losses.forPlain}
	if err := w.post(o, r, tag, mask, false); err != nil {
		return nil, err
	}
	w.collect() // the message may have been waiting
	return r, nil
}

func (w *Worker) admitReceive(parts []Part) (*op, error) {
	o, err := w.admit()
	if err == nil {
		err = o.borrow(parts)
	}
	if err == nil && slices.ContainsFunc(o.buffers, (*Buffer).ReadOnly) {
		o.giveBack()
		err = errReadOnly
	}
	return o, err
}

// post packs several spans in any case, as UCX would copy into them too.
func (w *Worker) post(o *op, owner opOwner, tag, mask uint64, packed bool) error {
	packed = packed || o.c.Spans().Count() != 1 || !w.canPin(o)
	if s := o.c.Recv(tag, mask, packed); s != ucx.OK {
		o.giveBack()
		return fmt.Errorf("ucp: post receive: %w", s)
	}
	w.takeOp(o, opReceive)
	o.owner, o.packed = owner, packed
	return nil
}

func (r *Receive) finish(c *ucx.Op, err error) {
	r.op, r.err = nil, err
	r.tag, r.size = c.Message()
}

// Wait returns the result. If it ends first, the receive stays posted.
func (r *Receive) Wait(ctx context.Context) (tag uint64, size int, err error) {
	w := r.w
	w.mu.Lock()
	defer w.mu.Unlock()
	for verdicts := w.wedge.verdicts; r.op != nil; {
		switch {
		case r.loss != nil:
			w.losses.forPlain = nil
			return 0, 0, take(&r.loss)
		case err != nil:
			return 0, 0, w.explainWait(err)
		case w.wedge.verdicts != verdicts:
			return 0, 0, errWedged
		}
		err = w.Await(ctx, &r.op.waiters, ucx.First)
	}
	return r.tag, r.size, r.err
}

// Cancel withdraws the receive, unless a message has matched it.
func (r *Receive) Cancel() bool {
	r.w.mu.Lock()
	defer r.w.mu.Unlock()
	return r.op != nil && r.w.cancelReceive(r.op, ErrCanceled)
}

func (w *Worker) cancelReceive(o *op, cause error) bool {
	if !o.c.Cancel() {
		return false
	}
	w.settleOp(o, cause)
	w.retireOp(o)
	return true
}

// cancelReceives leaves the matched ones, which may yet complete during Close.
func (w *Worker) cancelReceives() {
	for _, o := range w.ops.all {
		if o.kind == opReceive {
			w.cancelReceive(o, errWorkerClosed)
		}
	}
}

// Probe describes the oldest matching message, after progress if there is none.
func (w *Worker) Probe(tag, mask uint64) (found uint64, size int, ok bool, err error) {
	if err := checkFilter(tag, mask); err != nil {
		return 0, 0, false, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return 0, 0, false, errWorkerClosed
	}
	found, size, ok = w.c.Probe(tag, mask)
	if !ok {
		w.visit()
		w.progress(0, ucx.Forced)
		found, size, ok = w.c.Probe(tag, mask)
	}
	if !ok {
		return 0, 0, false, take(&w.losses.forPlain)
	}
	return found, size, true, nil
}
