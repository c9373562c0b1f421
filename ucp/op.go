package ucp

import (
	"context"
	"fmt"
)

// op is an operation in flight: a send, a flush, a plain receive, or the
// standing one that ends when an endpoint fails.
//
// It settles when its result is known, and retires when UCX lets go of it. The
// first can come long before the second, and UCX may never do the second.
type op struct {
	c    *cOp
	kind opKind
	gen  uint64 // rises when the op succeeds, so that a stale Request reads as done
	err  error  // set when it fails; the op is then never reused
	done event

	buffer *Buffer // borrowed until the op retires
	staged bool    // buffer is from the stage cache

	// Of a send or a flush, until it settles.
	endpoint   *Endpoint
	prev, next *op
	seq        uint64
	left       int // bytes that a cancelled Send left with UCX

	receive *Receive
}

type opKind uint8

const (
	opFree opKind = iota
	opSend
	opFlush
	opFailure
	opParting
	opReceive
	opSettled // only UCX still cares
)

// awaited is false for ops that need no progress for their own sake.
func (k opKind) awaited() bool { return k != opFailure && k != opParting }

// opTable recycles ops, so that a steady flow allocates nothing.
type opTable struct {
	all  []*op // by the C half's id
	free []*op
}

// maxPending bounds a worker's sends and plain receives in flight.
const maxPending = 1 << 18

var errTooMany = fmt.Errorf("ucp: the worker has %d sends and receives pending, which is the limit: "+
	"Wait for some first", maxPending)

// admit is nextOp for an operation that a user starts.
func (w *Worker) admit() (*op, error) {
	switch {
	case w.closing:
		return nil, errWorkerClosed
	case w.c.pending >= maxPending:
		return nil, errTooMany
	}
	return w.nextOp()
}

// nextOp returns the op to start the next operation with. It stays free until
// takeOp, since most sends complete at once.
func (w *Worker) nextOp() (*op, error) {
	if n := len(w.ops.free); n > 0 {
		return w.ops.free[n-1], nil
	}
	c := cOpCreate(w.c, len(w.ops.all))
	if c == nil {
		return nil, statusNoMemory.endpointError()
	}
	o := &op{c: c}
	w.ops.all = append(w.ops.all, o)
	w.ops.free = append(w.ops.free, o)
	return o, nil
}

// takeOp marks nextOp's result as in flight.
func (w *Worker) takeOp(o *op, kind opKind) {
	w.ops.free = w.ops.free[:len(w.ops.free)-1]
	o.kind = kind
	if kind.awaited() {
		w.c.pending++
	}
	w.touch()
}

// waitOp returns the result of o in generation gen, or why the wait ended first.
func (w *Worker) waitOp(ctx context.Context, o *op, gen uint64) error {
	var err error
	for wedges := w.wedges; ; {
		switch {
		case o.gen != gen:
			return nil
		case o.err != nil:
			return o.err
		case err != nil:
			return err
		case w.wedges != wedges:
			return errWedged // the peer's answer is behind the dead slot
		}
		err = w.await(ctx, &o.done, false)
	}
}

// settleOp gives the op's waiters their result.
func (w *Worker) settleOp(o *op, err error) {
	if o.kind.awaited() && w.c != nil {
		w.c.pending--
	}
	if ep := o.endpoint; ep != nil && o.kind.awaited() {
		ep.unlist(o)
	}
	if o.receive != nil {
		o.receive.finish(o.c, err)
	}
	if o.err = err; err == nil {
		o.gen++
	}
	o.kind, o.endpoint, o.receive = opSettled, nil, nil
	w.fire(&o.done, true)
}

func (w *Worker) retireOp(o *op) {
	if o.staged {
		w.stages.put(w, o.buffer)
	} else if o.buffer != nil {
		o.buffer.giveBack()
	}
	o.kind, o.buffer, o.staged, o.c.data = opFree, nil, false, nil
	if o.err != nil { // its Request keeps the Go half, to read the error
		o = &op{c: o.c}
		w.ops.all[o.c.id] = o
	}
	w.ops.free = append(w.ops.free, o)
}

// collectOps handles the ops that UCX has ended.
func (w *Worker) collectOps() {
	for w.c.done.head != nil {
		c := w.c.done.head
		w.c.done.head = c.next
		o, s := w.ops.all[c.id], status(c.status)
		ep := o.endpoint
		switch {
		case o.kind == opSettled:
		case o.kind == opReceive:
			w.settleOp(o, s.recvError())
		case s != statusOK || o.kind == opParting:
			ep.fail(s.endpointError()) // settles o too
		default:
			w.settleOp(o, nil)
		}
		w.retireOp(o)
	}
}

// destroyOps ends what UCX never did. The worker is destroyed.
func (w *Worker) destroyOps() {
	for _, o := range w.ops.all {
		if o.kind != opFree {
			if o.kind != opSettled {
				w.settleOp(o, errWorkerClosed)
			}
			w.retireOp(o)
		}
		cOpDestroy(o.c)
	}
	w.ops = opTable{}
}
