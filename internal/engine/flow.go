package engine

import (
	"errors"
	"fmt"
	"math"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// Flow control runs in C, where every send passes: see ucx/flow.c. Here each endpoint turns
// it on, once its peer is known to be a ucxrx worker. Any other would never answer.

// DefaultMaxBacklog is ucp's.
const DefaultMaxBacklog = 32 << 20

var (
	errHeldBack = errors.New("the peer has not made room for it: it is stopped or slow, " +
		"or its WorkerConfig.MaxBacklog is full of messages that it has yet to receive")
	errBacklogFull = errors.New("senders wait, since WorkerConfig.MaxBacklog is full of other messages: receive those, or raise it")
)

// meet follows the news that the peer is a ucxrx worker.
func (ep *Endpoint) meet(traits address.Traits) {
	ep.traits = &traits
	ep.controlFlow()
}

// controlFlow may come again, when more is known of the transports. Without failure detection,
// a first send does not wait for the peer's wire-up, and so not for a grant either.
func (ep *Endpoint) controlFlow() {
	if ep.w.maxBacklog > 0 {
		ep.c.ControlFlow(ep.cfg.DetectFailure)
		ep.c.ChargeSegmentFrom(ep.segmentFrom())
	}
}

// segmentFrom is the size from which a waiting message keeps a whole receive buffer of the
// peer's transport. Smaller ones are copied out of it.
func (ep *Endpoint) segmentFrom() int {
	c, unknown := ep.w.context, len(ep.transports) == 0
	switch {
	case ep.overMemory || unknown && c.hasShm:
		return c.agreed.InlineSize() + 1
	case ep.overRDMA || unknown && c.hasRDMA:
		return 0
	default:
		return math.MaxInt
	}
}

// takeGreetings follows the first notice on an endpoint.
func (w *Worker) takeGreetings() {
	for _, ep := range w.endpoints {
		if !ep.greeted && ep.c.Greeting() != 0 {
			ep.takeGreeting()
		}
	}
}

// takeGreeting comes after the wire-up, so the transports are known too.
func (ep *Endpoint) takeGreeting() {
	ep.greeted = true
	ep.updateTransports()
	ep.meet(address.Greeting(ep.c.Greeting()).Traits())
	ep.changed.WakeAll()
}

// pollForGrants follows a small send. Each grant to a busy sender would wake the loop, on the
// sender's core. So a sender that has asked takes the earlier grants itself, and keeps the timer off.
func (w *Worker) pollForGrants() {
	if w.c.TakeAsked() && !w.othersAsleep() {
		w.putOffTimer(wait.Now())
		w.progress(0, ucx.First)
	}
}

// explainWait adds the likely cause to the error of a wait for a message.
func (w *Worker) explainWait(err error) error {
	if w.c == nil || !w.c.HoldsBack() {
		return err
	}
	return fmt.Errorf("ucp: %w: %w", errBacklogFull, err)
}
