package ucp

import "context"

// Flush waits until every send started before it has left this process, so
// that it arrives even if the process then exits.
func (ep *Endpoint) Flush(ctx context.Context) error {
	ep.w.lock()
	defer ep.w.unlock()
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
	if ep.c == nil || ep.flushed == sends {
		return ep.err
	}
	o, err := ep.startFlush(opFlush)
	if o != nil {
		err = ep.w.waitOp(ctx, o, o.gen)
	}
	if err == nil {
		ep.flushed = max(ep.flushed, sends)
	}
	return err
}

// startFlush returns the flush's op, or nil if it has ended.
func (ep *Endpoint) startFlush(kind opKind) (*op, error) {
	o, err := ep.w.nextOp()
	if err != nil {
		return nil, err
	}
	return ep.begun(o, kind, cFlush(ep.c, o.c))
}
