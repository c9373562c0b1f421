package engine

import (
	"fmt"
	"sync"
	"time"

	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// All senders to a worker share one FIFO in shared memory. A sender claims a
// slot, fills it and marks it ready, and the worker waits at that slot until then.
// If the sender has died, repair.go has the slot skipped. This file reports a wedge
// that is beyond repair, such as that of a stopped sender.
//
// The symptom is that the worker cannot be armed, which a full FIFO at a peer
// causes too. To tell them apart, a canary, a second worker in this process,
// pings this one through the same FIFO.

const (
	wedgeSuspicion = time.Second // of failing to arm, before each ping
	wedgeVerdict   = time.Second // for the ping to arrive
	// The ping gets this many checks too, which covers a sleep of the whole process.
	wedgeTurns = 32
)

var errWedged = fmt.Errorf("ucp: %w: a shared-memory sender has not finished a write, and nothing behind it can be read: "+
	"continue or kill the sender that is stopped. If none is, the repair lacks its proof, as beside a C sender: "+
	"replace the worker", ErrWedged)

// wedge is the part of a Worker that detects this.
type wedge struct {
	canary    *canary
	noCanary  bool // one is being made, or it would not use shared memory
	starting  sync.WaitGroup
	nextCheck time.Duration
	turns     int    // checks since nextCheck was set
	verdicts  uint64 // how often a wedge has been reported
	wedged    bool
}

type canary struct {
	worker  *ucx.Worker
	ep      *ucx.Endpoint
	pingOut bool
}

// onlyMemory spares an endpoint the lanes that UCX would add for large messages. One on RDMA pins tens of megabytes.
var onlyMemory = ucx.Way{OnlyMemory: true}

// anchor keeps an endpoint from the worker to itself. UCX stops polling a
// transport when its last endpoint goes, as a dead sender's does, and a wedge
// there would have no symptom.
func (w *Worker) anchor() {
	if !w.context.hasShm {
		return
	}
	if c, r := w.c.Connect(w.address.Native, onlyMemory, true); r.Status == ucx.OK {
		w.anchored = true
		w.newEndpoint(c, EndpointConfig{DetectFailure: true})
	}
}

func (s *wedge) clear() { s.nextCheck, s.wedged = 0, false }

// movePing follows traffic, which has made room in the FIFO. At a check, busy
// senders have mostly filled it, behind one that was preempted.
func (s *wedge) movePing() {
	if s.canary != nil && s.canary.pingOut {
		s.canary.progress()
	}
}

// checkWedge is called, at time t, when arming has failed.
func (w *Worker) checkWedge(t time.Duration) {
	s := &w.wedge
	if s.noCanary || w.closing {
		return
	}
	if s.canary != nil {
		s.canary.progress() // even with no ping out: keepalives fill its FIFO
		if w.c.TakePing() {
			s.canary.pingOut = false
			s.clear()
		}
	}
	s.turns++
	switch {
	case s.nextCheck == 0:
		s.nextCheck, s.turns = t+wedgeSuspicion, 0
	case t < s.nextCheck:
	case s.canary == nil || !s.canary.pingOut:
		s.nextCheck, s.turns = t+wedgeVerdict, 0
		w.sendPing()
	case s.turns >= wedgeTurns:
		s.nextCheck, s.turns = t+wedgeVerdict, 0
		w.reportWedge()
	}
}

func (w *Worker) reportWedge() {
	w.wedge.verdicts++
	w.wedge.wedged = true
	for _, q := range w.queues {
		q.Receivers.WakeAll()
	}
	for _, o := range w.ops.all {
		o.waiters.WakeAll()
	}
}

func (w *Worker) sendPing() {
	s := &w.wedge
	if s.canary == nil {
		s.noCanary = true
		s.starting.Add(1)
		go w.startCanary()
		return
	}
	s.canary.ep.Ping()
	s.canary.pingOut = true
}

// startCanary makes the canary and sends its first ping. That takes milliseconds, for
// which neither the loop nor the worker may wait.
func (w *Worker) startCanary() {
	s := &w.wedge
	defer s.starting.Done()
	worker, _, err := w.context.createWorker(w.ucxConfig())
	w.mu.Lock()
	defer w.mu.Unlock()
	s.noCanary = false
	if err != nil {
		return // tried again at the next check
	}
	s.canary = &canary{worker: worker}
	s.canary.ep, _ = worker.Connect(w.address.Native, onlyMemory, true)
	if s.canary.ep == nil || !sharesMemory(parseTransports(s.canary.ep.Describe())) {
		s.closeCanary()
		s.noCanary = true
		return
	}
	s.nextCheck, s.turns = wait.Now()+wedgeVerdict, 0
	w.sendPing()
}

// progress bypasses Worker.progress, since a canary has no results to collect.
func (c *canary) progress() { c.worker.Poll(0, ucx.Forced, nil) }

func (s *wedge) closeCanary() {
	if s.canary == nil {
		return
	}
	if s.canary.ep != nil {
		s.canary.ep.Disconnect(true)
		s.canary.progress()
	}
	s.canary.worker.Destroy()
	s.canary = nil
}
