package engine

import (
	"context"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Receive is one plain receive.
type Receive struct {
	w    *Worker
	op   *op // nil once ended
	tag  uint64
	size int
	err  error
}

func checkFilter(tag, mask uint64) error {
	if tag&^mask != 0 {
		return fmt.Errorf("ucp: filter tag %#x has bits outside its mask %#x: widen the mask, or use Exact", tag, mask)
	}
	return nil
}

// StartRecv posts a receive into the n bytes of b at off.
func (w *Worker) StartRecv(tag, mask uint64, b *Buffer, off, n int) (*Receive, error) {
	if err := checkFilter(tag, mask); err != nil {
		return nil, err
	}
	p, err := b.borrow(off, n)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	o, err := w.admit()
	if err != nil {
		b.giveBack()
		return nil, err
	}
	if s := o.c.Recv(tag, mask, p); s != ucx.OK {
		b.giveBack()
		return nil, fmt.Errorf("ucp: post receive: %w", s)
	}
	r := &Receive{w: w, op: o}
	w.takeOp(o, opReceive)
	o.buffer, o.receive = b, r
	w.collect() // the message may have been waiting
	return r, nil
}

func (r *Receive) finish(c *ucx.Op, err error) {
	r.op, r.err = nil, err
	r.tag, r.size = c.Message()
}

// Wait returns the result. If it ends first, the receive stays posted.
func (r *Receive) Wait(ctx context.Context) (tag uint64, size int, err error) {
	r.w.mu.Lock()
	defer r.w.mu.Unlock()
	if r.op != nil {
		err = r.w.waitOp(ctx, r.op, r.op.gen)
	}
	if r.op != nil {
		return 0, 0, err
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
	return found, size, ok, nil
}
