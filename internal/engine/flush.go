package engine

import (
	"context"
	"errors"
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
		return err // the flush could not end in time, and would only keep UCX's endpoint parting
	}
	err := ep.flushAndWait(ctx)
	if err == nil {
		ep.flushed = max(ep.flushed, sends)
	}
	return err
}

func (ep *Endpoint) flushAndWait(ctx context.Context) error {
	o, err := ep.startFlush()
	if o != nil {
		err = ep.w.waitOp(ctx, o, o.gen)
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
	err := ep.flushAndWait(ctx)
	ep.wired = err == nil
	return err
}

// answered reports that the wire-up has ended, which the end of a send proves too.
func (ep *Endpoint) answered() bool { return ep.wired || ep.sends > uint64(ep.sending) }

// heard reports that the peer's worker has shown a sign of life, however slowly the rest may go.
func (ep *Endpoint) heard() bool { return ep.answered() || ep.c.HasHeardFromPeer() }

// expectAnswer fails the endpoint unless the peer is heard within the ConnectTimeout, or a flush ends.
//
// A flush waits behind any large message that is on its way, in either direction. A ucxrx peer with failure
// detection exchanges notices before its first, so there the flush is a last resort, from half time: it makes
// a worker with full pools progress. With any other peer it has to go first.
func (ep *Endpoint) expectAnswer() {
	limit := ep.cfg.ConnectTimeout
	if limit <= 0 {
		return
	}
	var flush *op
	var gen uint64
	startFlush := func() bool {
		if flush, _ = ep.startFlush(); flush != nil {
			gen = flush.gen
		}
		return flush != nil
	}
	wait := limit / 2
	if ep.traits == nil || !ep.cfg.DetectFailure {
		if wait = limit; !startFlush() {
			return
		}
	}
	ep.deadline = time.AfterFunc(wait, func() {
		ep.w.mu.Lock()
		defer ep.w.mu.Unlock()
		switch {
		case ep.ended() || ep.heard():
		case flush == nil:
			if startFlush() {
				ep.deadline.Reset(limit / 2)
			}
		case flush.gen == gen:
			ep.end(givenUp, ep.silenceError(limit))
		}
	})
}
