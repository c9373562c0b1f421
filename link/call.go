package link

import "context"

// Call sends data as Send does, and returns the peer's Reply, which the caller
// must Release. Any number of calls may be open. If the peer goes, they fail
// with its Err. A reply that comes after ctx has ended is dropped and counted.
func (p *Peer) Call(ctx context.Context, tag uint32, data []byte) (reply Message, err error) {
	if err = ctx.Err(); err != nil {
		return reply, err
	}
	mu := p.lock()
	c := p.calls.newCall()
	err = p.send(ctx, c, tag, data)
	for c.reply == nil && err == nil {
		err = p.await(ctx, &c.waiter)
	}
	switch f := c.reply; {
	case f == nil:
		err = p.afterFailure(ctx, err)
	case f.mem == nil:
		err = f.refusal
		f.recycle()
	default:
		reply, err = Message{f: f, from: p, label: label{tag: tag}, place: place{gen: f.gen}}, nil
	}
	p.calls.finish(c)
	mu.Unlock()
	return reply, err
}

func (p *Peer) receiveReply(f *frame) {
	p.in.replies++
	if c := p.calls.find(f.value); c != nil {
		c.reply = f
		c.waiter.WakeOne()
		return
	}
	f.recycle()
	p.node.group.Lock()
	p.node.stats.LateReplies++
	p.node.group.Unlock()
}
