package ucp

import (
	"context"
	"fmt"
	"time"
)

// Flush waits until every send started before it has left this process, so
// that it arrives even if the process then exits.
func (ep *Endpoint) Flush(ctx context.Context) error {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	if ep.refusal != nil {
		return ep.refusal
	}
	if err := ep.awaitSends(ctx); err != nil {
		return err
	}
	return ep.flush(ctx)
}

// awaitSends waits for the sends started so far. UCX's flush does not wait for
// a large message that the peer has yet to ask for.
func (ep *Endpoint) awaitSends(ctx context.Context) error {
	last := ep.sends
	for {
		o := ep.oldest
		for o != nil && o.kind != opSend {
			o = o.next
		}
		if o == nil || o.seq > last {
			return nil
		}
		if err := ep.w.waitOp(ctx, o, o.gen); err != nil {
			return err
		}
	}
}

func (ep *Endpoint) flush(ctx context.Context) error {
	sends := ep.sends
	if ep.err != nil || ep.flushed == sends {
		return ep.err
	}
	if err := ctx.Err(); err != nil && !sharesMemory(ep.transports) {
		return err // it could not end in time, and see giveUp
	}
	o, err := ep.startFlush()
	if o != nil {
		err = ep.w.waitOp(ctx, o, o.gen)
	}
	if err == nil {
		ep.flushed = max(ep.flushed, sends)
	}
	return err
}

// startFlush returns the flush's op, or nil if it has ended.
func (ep *Endpoint) startFlush() (*op, error) {
	o, err := ep.w.nextOp()
	if err != nil {
		return nil, err
	}
	return ep.begun(o, opFlush, cFlush(ep.c, o.c))
}

// parkFlushes comes before closing. Between two of its steps a flush is in no
// queue that UCX's close purges, and would resume on the freed endpoint.
// Progress ends that step.
func (ep *Endpoint) parkFlushes() {
	for round, quiet := 0, 0; (ep.flushing > 0 || ep.parting != nil) && quiet < 2 && round < 32; round++ {
		if quiet++; cProgress(ep.w.c) > 0 {
			quiet = 0
		}
	}
}

// answered reports that a send has ended, which proves that the wire-up has.
func (ep *Endpoint) answered() bool { return ep.sends > uint64(ep.sending) }

// expectAnswer fails the endpoint unless the wire-up ends within limit, which a
// finished send or flush proves. The flush is a last resort, from half time: it
// would make a worker with full pools progress.
func (ep *Endpoint) expectAnswer(limit time.Duration) {
	var flush *op
	var gen uint64
	ep.deadline = time.AfterFunc(limit/2, func() {
		ep.w.mu.Lock()
		defer ep.w.mu.Unlock()
		switch {
		case ep.err != nil || ep.answered():
		case flush == nil:
			if flush, _ = ep.startFlush(); flush != nil {
				gen = flush.gen
				ep.deadline.Reset(limit / 2)
			}
		case flush.gen == gen:
			ep.giveUp(fmt.Errorf("ucp: %w: no answer in %v: it is stopped, cut off, not receiving while its pools "+
				"are full, or in the other error mode (see EndpointConfig)", ErrPeerGone, limit))
		}
	})
}
