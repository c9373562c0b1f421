package link

import (
	"context"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Send sends data with a tag, and never keeps data. It waits, under ctx, until
// the peer has room. If ctx ends, the message may still arrive, whole, when
// the error includes ucp.ErrInFlight; otherwise it was not sent.
func (p *Peer) Send(ctx context.Context, tag uint32, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	mu, h := p.lock(), wire.Message.With(tag)
	sent, err := p.out.sendSmall(h, data)
	if !sent {
		err = p.out.send(ctx, h, nil, [][]byte{data})
	}
	if err != nil || p.out.held != p.holding {
		err = p.afterSend(ctx, err)
	}
	mu.Unlock()
	return err
}

// SendParts is Send for one message that is made of up to 262,144 parts, as if
// they were joined.
func (p *Peer) SendParts(ctx context.Context, tag uint32, parts ...[]byte) error {
	return p.send(ctx, wire.Message.With(tag), parts)
}

func (p *Peer) send(ctx context.Context, h wire.Header, parts [][]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	mu := p.lock()
	err := p.afterSend(ctx, p.out.send(ctx, h, nil, parts))
	mu.Unlock()
	return err
}

// afterSend has Node.Recv flush a burst before it waits, since that may be for the answer.
func (p *Peer) afterSend(ctx context.Context, err error) error {
	if n := p.node; p.out.held && !p.holding && !p.conn.ended() {
		p.holding = true
		n.group.Lock()
		n.holding.Push(&p.inbox.holding, p)
		n.group.Unlock()
	}
	return p.afterFailure(ctx, err)
}
