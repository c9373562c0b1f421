package engine

import (
	"context"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// op is an operation in flight: a send, a flush or a plain receive. Puts and gets count as sends.
//
// It settles when its result is known, and retires when UCX lets go of it. The
// first can come long before the second, and UCX may never do the second.
type op struct {
	c    *ucx.Op
	kind opKind
	gen  uint64 // rises when the op succeeds, so that a stale Request reads as done
	err  error  // set when it fails; the op is then never reused

	waiters wait.List

	// Kept until the op retires.
	buffers []*Buffer
	stage   []byte  // from the worker's pool
	remote  *Remote // of a put or a get
	packed  bool    // UCX has none of its addresses, and its spans may be changed

	// Of a send or a flush, until it settles.
	endpoint  *Endpoint
	spot      line.Spot[op]
	seq       uint64
	abandoned int // bytes that a cancelled Send left with UCX

	owner opOwner // or nil
}

// opOwner is told when its op settles.
type opOwner interface{ finish(c *ucx.Op, err error) }

type opKind uint8

const (
	opFree opKind = iota
	opSend
	opFlush
	opParting // a flush that needs no progress for its own sake
	opReceive
	opSettled // only UCX still cares
)

// maxPending bounds a worker's sends and plain receives in flight.
const maxPending = 1 << 18

var errTooMany = fmt.Errorf("ucp: the worker has %d sends and receives pending, which is the limit: "+
	"Wait for some first", maxPending)

// admit is nextOp for an operation that a user starts.
func (w *Worker) admit() (*op, error) {
	switch {
	case w.closing:
		return nil, errWorkerClosed
	case w.c.Pending() >= maxPending:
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
	return w.addOp()
}

// takeOp marks nextOp's result as in flight.
func (w *Worker) takeOp(o *op, kind opKind) {
	w.ops.free = w.ops.free[:len(w.ops.free)-1]
	w.ops.unused = min(w.ops.unused, len(w.ops.free))
	o.kind = kind
	if kind != opParting {
		w.c.AddPending(1)
	}
	w.touch()
}

// waitOp returns the result of o in generation gen, or why the wait ended first.
func (w *Worker) waitOp(ctx context.Context, o *op, gen uint64) error {
	var err error
	for verdicts := w.wedge.verdicts; ; {
		switch {
		case o.gen != gen:
			return nil
		case o.err != nil:
			return o.err
		case err != nil:
			return err
		case w.wedge.verdicts != verdicts:
			return errWedged // the peer's answer is behind the dead slot
		}
		err = w.Await(ctx, &o.waiters, ucx.First)
	}
}

// settleOp gives the op's waiters their result.
func (w *Worker) settleOp(o *op, err error) {
	if o.kind != opParting && w.c != nil {
		w.c.AddPending(-1)
	}
	switch o.kind {
	case opParting:
		o.endpoint.parting = nil
	case opSend, opFlush:
		o.endpoint.unlist(o)
	}
	o.err = err
	if err == nil {
		o.gen++
	}
	owner := o.owner
	o.kind, o.endpoint, o.owner = opSettled, nil, nil
	o.waiters.WakeAll()
	if owner != nil {
		owner.finish(o.c, err)
	}
}

func (w *Worker) retireOp(o *op) {
	if o.stage != nil {
		w.stages.Put(o.stage)
	}
	if o.remote != nil {
		o.remote.giveBack()
	}
	o.giveBack()
	o.kind, o.stage, o.remote, o.packed = opFree, nil, nil, false
	if o.err != nil { // its Request keeps the Go half, to read the error
		o = &op{c: o.c}
		w.ops.all[o.c.ID()] = o
	}
	w.ops.free = append(w.ops.free, o)
}

// finishOp handles an op that UCX has ended.
func (w *Worker) finishOp(c *ucx.Op) {
	o, s := w.ops.all[c.ID()], c.Status()
	ep := o.endpoint
	switch {
	case o.kind == opSettled:
	case o.kind == opReceive:
		w.settleOp(o, RecvError(s))
	case o.kind == opParting:
		w.settleOp(o, nil)
		ep.end(broken, ep.cause)
	case s == ucx.OK:
		w.settleOp(o, nil)
	case ep.ended():
		w.settleOp(o, ep.cause)
	case c.Active() && (s == ucx.Rejected || s == ucx.Invalid):
		w.settleOp(o, refusalError(s))
	default:
		ep.end(broken, ep.failure(s)) // settles o too
	}
	w.retireOp(o)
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
		o.c.Destroy()
	}
	for _, block := range w.ops.blocks {
		ucx.Unmap(block)
	}
	if w.ops.trim != nil {
		w.ops.trim.Stop()
	}
	w.ops = opTable{}
}
