package ucp

import (
	"fmt"
	"time"
)

// All senders to a worker share one FIFO in shared memory. A sender claims a
// slot, fills it and marks it ready; if it dies in between, the worker waits at
// that slot for ever. No UCX setting or call skips it.
//
// The symptom is that the worker cannot be armed, which a full FIFO at a peer
// causes too. To tell them apart, a canary, a second worker in this process,
// pings this one through the same FIFO.

const (
	wedgeSuspicion = time.Second // of failing to arm, before each ping
	wedgeVerdict   = time.Second // for the ping to arrive
	// The ping moves only at checks, which are rare on a busy worker, so it gets
	// this many too. It also covers a sleep of the whole process.
	wedgeTurns = 32
)

var errWedged = fmt.Errorf("ucp: %w: a shared-memory sender was killed or stopped in the middle of a write, "+
	"and nothing behind it can be read: replace the worker, or give each sender its own, as package link does", ErrWedged)

// wedge is the part of a Worker that detects this.
type wedge struct {
	canary    *cWorker
	canaryOp  *cOp
	canaryEP  cEndpoint
	noCanary  bool // it would not use shared memory
	nextCheck time.Duration
	pingOut   bool
	turns     int    // checks since nextCheck was set
	wedges    uint64 // verdicts so far
	wedged    bool
}

// anchor keeps an endpoint from the worker to itself. UCX stops polling a
// transport when its last endpoint goes, as a dead sender's does, and a wedge
// there would have no symptom.
func (w *Worker) anchor(native []byte) {
	if failure, err := w.admit(); err == nil && w.context.hasShm {
		if c, _, s := cConnect(failure.c, native, true); s == statusOK {
			w.newEndpoint(c, failure, EndpointConfig{ConnectTimeout: -1})
		}
	}
}

func (s *wedge) clearWedge() { s.nextCheck, s.wedged = 0, false }

func (w *Worker) checkWedge(t time.Duration) {
	if w.noCanary || w.closing {
		return
	}
	if w.canary != nil {
		cProgress(w.canary) // even with no ping out: keepalives fill its FIFO
		if w.c.pinged != 0 {
			w.pingOut, w.c.pinged = false, 0
			w.clearWedge()
		}
	}
	switch w.turns++; {
	case w.nextCheck == 0:
		w.nextCheck, w.turns = t+wedgeSuspicion, 0
	case t < w.nextCheck:
	case !w.pingOut:
		if w.nextCheck, w.turns = t+wedgeVerdict, 0; w.openCanary() {
			cPing(w.canaryEP)
			w.pingOut = true
		}
	case w.turns >= wedgeTurns:
		w.nextCheck, w.turns = t+wedgeVerdict, 0
		w.reportWedge()
	}
}

func (w *Worker) reportWedge() {
	w.wedges++
	w.wedged = true
	for _, q := range w.queues {
		w.fire(&q.ready, true)
	}
	for _, o := range w.ops.all {
		w.fire(&o.done, true)
	}
}

func (w *Worker) openCanary() bool {
	if w.canary != nil {
		return true
	}
	canary, _, err := w.context.createWorker()
	if err != nil {
		return false // tried again at the next check
	}
	w.canary, w.canaryOp = canary, cOpCreate(canary, 0)
	if w.canaryOp != nil {
		var s status
		if w.canaryEP, _, s = cConnect(w.canaryOp, w.address.Native(), true); s == statusOK &&
			sharesMemory(parseTransports(cDescribe(w.canaryEP))) {
			return true
		}
	}
	w.closeCanary()
	w.noCanary = true
	return false
}

func (w *Worker) closeCanary() {
	if w.canaryEP != nil {
		cDisconnect(w.canaryOp, true)
		cProgress(w.canary)
	}
	if w.canary != nil {
		cWorkerDestroy(w.canary)
	}
	if w.canaryOp != nil {
		cOpDestroy(w.canaryOp)
	}
	w.canary, w.canaryOp, w.canaryEP, w.pingOut = nil, nil, nil, false
}
