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
	if err != nil {
		err = p.afterFailure(ctx, err)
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
	err := p.afterFailure(ctx, p.out.send(ctx, h, nil, parts))
	mu.Unlock()
	return err
}

// noteHolding has Node.Recv flush a burst before it waits, since that may be for the answer.
func (p *Peer) noteHolding() {
	n := p.node
	n.group.Lock()
	defer n.group.Unlock()
	n.holding.Push(&p.inbox.holding, p)
}
