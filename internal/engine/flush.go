package engine

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Flush waits until every send started before it has left this process.
func (ep *Endpoint) Flush(ctx context.Context) error {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	if ep.state != open {
		return ep.cause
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
		o := ep.oldestSend()
		if o == nil || o.seq > last {
			return nil
		}
		if err := ep.w.waitOp(ctx, o, o.gen); err != nil && !errors.Is(err, ErrRefused) {
			return err
		}
	}
}

func (ep *Endpoint) oldestSend() *op {
	for o := range ep.unsettled.All() {
		if o.kind == opSend {
			return o
		}
	}
	return nil
}

func (ep *Endpoint) flush(ctx context.Context) error {
	sends := ep.sends
	if ep.ended() || ep.flushed == sends {
		return ep.endError()
	}
	if err := ctx.Err(); err != nil && !ep.overMemory {
		return err // it could not end in time, and see startParting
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
	return ep.begun(o, opFlush, ep.c.Flush(o.c))
}

// AwaitAnswer waits until the wire-up has ended.
func (ep *Endpoint) AwaitAnswer(ctx context.Context) error {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	return ep.awaitAnswer(ctx)
}

func (ep *Endpoint) awaitAnswer(ctx context.Context) error {
	if ep.state != open {
		return ep.cause
	}
	o, err := ep.startFlush()
	if o != nil {
		err = ep.w.waitOp(ctx, o, o.gen)
	}
	ep.wired = err == nil
	return err
}

// answered reports that the wire-up has ended, which the end of a send proves too.
func (ep *Endpoint) answered() bool { return ep.wired || ep.sends > uint64(ep.sending) }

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
		case ep.ended() || ep.answered():
		case flush == nil:
			flush, _ = ep.startFlush()
			if flush != nil {
				gen = flush.gen
				ep.deadline.Reset(limit / 2)
			}
		case flush.gen == gen:
			ep.end(givenUp, fmt.Errorf("ucp: %w: no answer in %v: it is stopped, cut off, not receiving while its pools "+
				"are full, or in the other error mode (see EndpointConfig)", ErrPeerGone, limit))
		}
	})
}
