package ucp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Close waits up to Linger for what was sent to leave, and ends the endpoint.
// It fails if that took too long, or if sends were cut off meanwhile. A failure
// before Close is Err's to report. Later calls wait for the first and return nil.
//
// If the peer has an endpoint to this worker, that one may fail too.
func (ep *Endpoint) Close() (err error) {
	ep.once.Do(func() {
		linger := cmp.Or(ep.cfg.Linger, defaultLinger)
		ctx, cancel := context.WithTimeout(context.Background(), linger)
		defer cancel()
		ep.w.mu.Lock()
		defer ep.w.mu.Unlock()
		if ep.err != nil {
			return
		}
		ep.refusal = errEndpointClosed
		if err = ep.awaitSends(ctx); err == nil {
			// A peer that goes now has closed first, as it may once it has everything.
			if err = ep.flush(ctx); errors.Is(err, ErrPeerGone) {
				err = nil
			}
		}
		if err == nil {
			ep.releaseQueuePair(ctx)
		}
		if errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("ucp: close: the peer did not take what was sent within the Linger of %v, "+
				"so some may be lost: %w", max(linger, 0), err)
		}
		ep.giveUp(errEndpointClosed)
	})
	return err
}

// releaseQueuePair tells a ucxrx peer over RDMA that this endpoint goes, or its
// UCX would keep the queue pair. Unlike a write to shared memory, the notice
// needs a flush to outlast the close. No message is at stake, so errors are not reported.
func (ep *Endpoint) releaseQueuePair(ctx context.Context) {
	connected := slices.ContainsFunc(ep.transports, func(t string) bool { return strings.HasPrefix(t, "rc_") })
	if !connected || !ep.hearsBye || ep.err != nil || !ep.answered() || ctx.Err() != nil {
		return
	}
	cBye(ep.c)
	if o, _ := ep.startFlush(); o != nil {
		_ = ep.w.waitOp(ctx, o, o.gen)
	}
}

// end settles the endpoint's ops and closes Done, without waiting for UCX.
func (ep *Endpoint) end(cause error) {
	if ep.err != nil {
		return
	}
	if ep.deadline != nil {
		ep.deadline.Stop()
	}
	ep.refusal, ep.err = cause, cause
	if ep.cfg.NoFailureDetection && ep.sending > 0 && ep.w.context.hasVerbs {
		ep.w.context.strandedSends.Store(true)
	}
	for ep.oldest != nil {
		if ep.packs {
			ep.oldest.c.data = nil
		}
		ep.w.settleOp(ep.oldest, cause)
	}
	close(ep.done)
}

// fail is for a connection that is broken.
func (ep *Endpoint) fail(cause error) {
	if ep.c != nil {
		ep.parkFlushes()
		ep.end(cause)
		ep.disconnect()
	}
}

// giveUp is for a peer that may be alive. UCX's endpoint stays until its
// wire-up has ended: if the peer is connecting to us meanwhile, UCX would answer
// from a new one, which aborts a peer on UCX 1.13. It also stays for a flush,
// whose late acknowledgement over TCP would abort this process there.
func (ep *Endpoint) giveUp(cause error) {
	if ep.err != nil {
		return
	}
	early := !ep.answered() || ep.flushing > 0 && ep.sending == 0
	if o, err := ep.w.nextOp(); ep.byAddress && early && err == nil &&
		cFlush(ep.c, o.c) == statusInProgress {
		ep.w.takeOp(o, opParting)
		o.endpoint, ep.parting = ep, o
		ep.end(cause)
		return
	}
	if ep.lifeline != nil && ep.packs && ep.oldest == nil { // a ucxrx worker, over shared memory, in mode PEER
		cBye(ep.c)
	}
	ep.fail(cause)
}

// disconnect closes UCX's endpoint, after end.
func (ep *Endpoint) disconnect() {
	w := ep.w
	if ep.lifeline != nil {
		ep.lifeline.Remove()
		_ = unix.Close(ep.lifelineFD)
	}
	cDisconnect(ep.failure.c, !ep.cfg.NoFailureDetection)
	ep.c = nil
	if ep.parting != nil {
		w.settleOp(ep.parting, nil)
	}
	w.settleOp(ep.failure, nil)
	if ep.failure.c.status == cInt32(statusOK) { // else UCX has ended it, and collectOps retires it
		w.retireOp(ep.failure)
	}
	delete(w.endpoints, ep)
	w.touch()
}
