package link

import (
	"cmp"
	"context"
)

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
	for !c.answered() && err == nil {
		err = p.await(ctx, &c.waiter)
	}
	if f := c.reply; f != nil {
		reply, err = Message{f: f, from: p, label: label{tag: tag}, place: place{gen: f.gen}}, nil
	} else {
		err = cmp.Or(c.err, p.afterFailure(ctx, err))
	}
	p.calls.finish(c)
	mu.Unlock()
	return reply, err
}

// receiveReply takes over f, which holds the reply unless it was lost for a cause.
func (p *Peer) receiveReply(f *frame, lost error) {
	p.in.replies++
	switch c := p.calls.find(f.value); {
	case c == nil:
		f.recycle()
		p.node.group.Lock()
		p.node.stats.LateReplies++
		p.node.group.Unlock()
	case lost != nil:
		f.recycle()
		c.err = lost
		c.waiter.WakeOne()
	default:
		c.reply = f
		c.waiter.WakeOne()
	}
}
