package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Close waits up to Linger for what was sent to leave, and ends the endpoint.
func (ep *Endpoint) Close() (err error) {
	if ep.w == nil {
		return zeroError("Endpoint", "Worker.Connect")
	}
	ep.once.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), ep.cfg.Linger)
		defer cancel()
		ep.w.mu.Lock()
		defer ep.w.mu.Unlock()
		if ep.ended() {
			return
		}
		ep.state, ep.cause = closing, errEndpointClosed
		err = ep.deliver(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("ucp: close: the peer did not take what was sent within the Linger of %v, "+
				"so some may be lost: %w", max(ep.cfg.Linger, 0), err)
		}
		ep.end(givenUp, errEndpointClosed)
	})
	return err
}

func (ep *Endpoint) deliver(ctx context.Context) error {
	if err := ep.awaitSends(ctx); err != nil {
		return err
	}
	// A peer that goes now has closed first, as it may once it has everything.
	if err := ep.flush(ctx); err != nil && !errors.Is(err, ErrPeerGone) {
		return err
	}
	ep.releaseQueuePair(ctx)
	return nil
}

// releaseQueuePair tells a ucxrx peer over RDMA that this endpoint goes, or its
// UCX would keep the queue pair. Unlike a write to shared memory, the notice
// needs a flush to outlast the close. No message is at stake, so errors are not reported.
func (ep *Endpoint) releaseQueuePair(ctx context.Context) {
	connected := slices.ContainsFunc(ep.transports, func(t string) bool { return strings.HasPrefix(t, "rc_") })
	if !connected || !ep.hearsBye || ep.ended() || !ep.answered() || ctx.Err() != nil {
		return
	}
	ep.c.Bye()
	_ = ep.flushAndWait(ctx)
}

// reason is why an endpoint ends.
type reason uint8

const (
	broken  reason = iota
	givenUp        // by this side, while the peer may be alive
)

// end is the one way in which an endpoint ends. It does not wait for UCX, and
// the first cause counts.
func (ep *Endpoint) end(why reason, cause error) {
	switch {
	case ep.state == parting && why == broken:
		ep.state = ending
		ep.parkFlushes()
		ep.disconnect()
		return
	case ep.ended():
		return
	}
	ep.state, ep.cause = ending, cause
	if why == givenUp {
		ep.startParting()
	}
	if ep.parting != nil {
		ep.failWaiters()
		ep.state = parting
		return
	}
	if why == givenUp && ep.overMemory && ep.hearsBye && ep.unsettled.Empty() {
		ep.c.Bye() // to a ucxrx worker, over shared memory, in mode PEER
	}
	ep.parkFlushes()
	ep.failWaiters()
	ep.disconnect()
	if !ep.byAddress {
		ep.w.dropSocketEvents()
	}
}

// startParting keeps UCX's endpoint until its wire-up has ended: if the peer is
// connecting to us meanwhile, UCX would answer from a new one, which aborts a
// peer on UCX 1.13. It also keeps it for a flush, whose late acknowledgement over
// TCP would abort this process there.
func (ep *Endpoint) startParting() {
	early := !ep.answered() || ep.flushing > 0 && ep.sending == 0
	if !ep.byAddress || !early {
		return
	}
	o, err := ep.w.nextOp()
	if err == nil && ep.c.Flush(o.c) == ucx.InProgress {
		ep.w.takeOp(o, opParting)
		o.endpoint, ep.parting = ep, o
	}
}

// parkFlushes comes before disconnect. Between two of its steps a flush is in no
// queue that UCX's close purges, and would resume on the freed endpoint.
// Progress ends that step.
func (ep *Endpoint) parkFlushes() {
	for round, quiet := 0, 0; (ep.flushing > 0 || ep.parting != nil) && quiet < 2 && round < 32; round++ {
		quiet++
		if ep.w.progress(0, ucx.Forced) > 0 {
			quiet = 0
		}
	}
}

func (ep *Endpoint) failWaiters() {
	if ep.deadline != nil {
		ep.deadline.Stop()
	}
	if !ep.cfg.DetectFailure && ep.sending > 0 && ep.w.context.hasRDMA {
		ep.w.context.strandedSends.Store(true)
	}
	for forced := ep.canTakeBack(); !ep.unsettled.Empty(); {
		o := ep.unsettled.First()
		if forced && o.packed {
			o.giveBack()
		}
		ep.w.settleOp(o, ep.cause)
	}
	ep.changed.WakeAll()
	close(ep.done)
}

func (ep *Endpoint) disconnect() {
	w := ep.w
	ep.dropLifeline()
	ep.destroyKeys()
	delete(w.endpoints, ep.c.Serial())
	ep.c.Disconnect(ep.cfg.DetectFailure)
	ep.c, ep.state = nil, disconnected
	if ep.parting != nil {
		w.settleOp(ep.parting, nil)
	}
	w.touch()
}

func (w *Worker) endFailedEndpoints() {
	for _, ep := range w.endpoints {
		if s := ep.c.Failure(); s != ucx.OK {
			ep.end(broken, ep.failure(s))
		}
	}
}
