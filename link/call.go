package link

import (
	"context"
	"errors"

	"github.com/ucxrx/ucxrx/ucp"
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
	for c.reply == nil && err == nil {
		err = p.await(ctx, &c.waiter)
	}
	if f := c.reply; f != nil {
		reply, err = Message{f: f, from: p, label: label{tag: tag}, place: place{gen: f.gen}}, nil
	}
	p.calls.finish(c)
	mu.Unlock()
	return reply, err
}

func (p *Peer) receiveReply(f *frame) {
	p.in.replies++
	if c := p.calls.find(f.value); c != nil && c.reply == nil {
		c.reply = f
		c.waiter.WakeOne()
		return
	}
	f.recycle()
	p.node.group.Lock()
	p.node.stats.LateReplies++
	p.node.group.Unlock()
}

// Reply answers a call, before or after Release, and never keeps data. A reply
// needs no credit, since its caller is waiting to take it.
func (m Message) Reply(ctx context.Context, data []byte) error {
	if !m.IsCall() {
		return errors.New("link: Reply to a message that is not a call: check IsCall, or use From().Send")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	mu := m.from.lock()
	err := m.from.reply(ctx, m.label.call, data)
	mu.Unlock()
	return err
}

func (p *Peer) reply(ctx context.Context, id uint32, data []byte) error {
	if p.cause != nil || len(data) > p.maxSize {
		return p.refusal(data)
	}
	p.out.replying++
	err := p.ep.SendLocked(ctx, uint64(header{kind: kindReply, peer: p.out.number, value: id}.tag()), data)
	p.out.replying--
	if err == nil || errors.Is(err, ucp.ErrInFlight) {
		p.out.replies++
	} else if p.ended() {
		err = p.cause
	}
	if p.phase == leaving {
		p.changed.WakeAll()
	}
	return err
}
