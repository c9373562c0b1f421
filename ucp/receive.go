package ucp

import (
	"context"
	"fmt"
)

// Info describes a message.
type Info struct {
	Tag  Tag
	Size int // the true size, even of a message that did not fit
}

// Receive is one plain receive, for programs that know their sizes and need no
// pool.
type Receive struct {
	w    *Worker
	op   *op // nil once ended
	info Info
	err  error
}

// StartRecv posts a receive for one message that matches f, into the n bytes
// of b at off. UCX destroys a larger message: Wait then gives its Info and
// ErrTruncated. A worker takes up to 262,144 pending sends and receives.
func (w *Worker) StartRecv(f Filter, b *Buffer, off, n int) (*Receive, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	p, err := b.borrow(off, n)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	o, err := w.admit()
	if err == nil {
		o.c.data, o.c.capacity, o.c.tag, o.c.length = cData(p), cSize(n), 0, 0
		if s := cRecv(o.c, f); s != statusOK {
			err = fmt.Errorf("ucp: post receive: %w", s)
		}
	}
	if err != nil {
		b.giveBack()
		return nil, err
	}
	r := &Receive{w: w, op: o}
	w.takeOp(o, opReceive)
	o.buffer, o.receive = b, r
	w.collect() // the message may have been waiting
	return r, nil
}

func (r *Receive) finish(c *cOp, err error) {
	r.op, r.info, r.err = nil, Info{Tag: Tag(c.tag), Size: int(c.length)}, err
}

// Wait returns the result. If ctx ends first, or with ErrWedged, the receive
// stays posted: Wait again, or Cancel.
func (r *Receive) Wait(ctx context.Context) (Info, error) {
	r.w.mu.Lock()
	defer r.w.mu.Unlock()
	if r.op != nil {
		if err := r.w.waitOp(ctx, r.op, r.op.gen); r.op != nil {
			return Info{}, err
		}
	}
	return r.info, r.err
}

// Cancel withdraws the receive and reports true, unless a message has already
// matched it. Wait then gives ErrCanceled or that message.
func (r *Receive) Cancel() bool {
	r.w.mu.Lock()
	defer r.w.mu.Unlock()
	return r.op != nil && r.w.cancelReceive(r.op, ErrCanceled)
}

func (w *Worker) cancelReceive(o *op, cause error) bool {
	if !cRecvCancel(o.c) {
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

// Probe makes progress once and describes the oldest message that matches f
// and that no receive has taken. The message stays for the next such receive.
func (w *Worker) Probe(f Filter) (info Info, found bool, err error) {
	if err := f.check(); err != nil {
		return Info{}, false, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return Info{}, false, errWorkerClosed
	}
	if info, found = cProbe(w.c, f); !found {
		w.visit()
		w.c.pending++ // the caller waits, whether or not the pools are full
		w.poll(0, false)
		w.c.pending--
		info, found = cProbe(w.c, f)
	}
	return info, found, nil
}
