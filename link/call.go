package link

import (
	"context"
	"errors"

	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// call is an open Call.
type call struct {
	id       uint32
	enrolled bool
	reply    *frame
	waiter   waitList
}

// enrol gives c, if any, its id, at the moment when it gets its place in the order.
func (p *Peer) enrol(c *call) kind {
	if c == nil {
		return kindMessage
	}
	c.id, c.enrolled = p.out.calls, true
	p.out.calls++
	p.calls[c.id] = c
	return kindCall
}

// Call sends data as Send does, and returns the peer's Reply, which the caller
// must Release. Any number of calls may be open. If the peer goes, they fail
// with its Err. A reply that comes after ctx has ended is dropped and counted.
func (p *Peer) Call(ctx context.Context, tag uint32, data []byte) (reply Message, err error) {
	if err = ctx.Err(); err != nil {
		return reply, err
	}
	n := p.node
	n.mu.Lock()
	var c *call
	if last := len(n.spareCalls) - 1; last >= 0 {
		c, n.spareCalls = n.spareCalls[last], n.spareCalls[:last]
	} else {
		c = new(call)
	}
	for err = p.send(ctx, c, tag, data); c.reply == nil && err == nil; {
		if err = p.err; err == nil {
			err = n.wait(ctx, &c.waiter, p.lane)
		}
	}
	if f := c.reply; f != nil {
		f.lend(&reply, tag, f.rest)
		f.rest, err = nil, nil
	}
	if c.enrolled {
		delete(p.calls, c.id)
	}
	c.enrolled, c.reply = false, nil
	n.spareCalls = append(n.spareCalls, c)
	n.mu.Unlock()
	return reply, err
}

func (p *Peer) receiveReply(id uint32, m rxpool.Message) {
	n := p.node
	p.in.replies++
	if c := p.calls[id]; c != nil && c.reply == nil {
		c.reply = n.newFrame(m)
		c.reply.from = p
		n.wakeOne(&c.waiter)
	} else {
		n.stats.LateReplies++
		m.Release()
	}
}

// Reply answers a call, before or after Release, and never keeps data. A reply
// needs no credit, since its caller is waiting to take it.
func (m Message) Reply(ctx context.Context, data []byte) error {
	if !m.isCall {
		return errors.New("link: Reply to a message that is not a call: check IsCall, or use From().Send")
	}
	p := m.from
	n := p.node
	n.mu.Lock()
	if p.refusal != nil || len(data) > p.maxSize {
		defer n.mu.Unlock()
		return p.check(data)
	}
	p.out.replying++
	n.mu.Unlock()
	err := p.ep.Send(ctx, header{kind: kindReply, peer: p.out.number, value: m.call}.tag(), data)
	n.mu.Lock()
	if p.out.replying--; err == nil || errors.Is(err, ucp.ErrInFlight) {
		p.out.replies++
	} else if p.err != nil {
		err = p.err
	}
	if p.refusal != nil {
		n.wakeAll(&p.changed)
	}
	n.mu.Unlock()
	return err
}
