package contender

import (
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// pass is a pool's state during a harness.Pass.
type pass struct {
	course
	*pool
}

func newPass(owner *pool, spec harness.Pass, m *harness.Meter) *pass {
	return &pass{course: owner.begin(spec, m), pool: owner}
}

func (p *pass) meet() error { return p.greet(p.signal, p.expect) }

// signal sends every peer an empty message.
func (p *pass) signal(t ucp.Tag) error {
	for _, peer := range p.peers {
		if err := peer.Send(p.ctx, t, nil); err != nil {
			return err
		}
	}
	return nil
}

// expect takes a signal from every peer.
func (p *pass) expect(want ucp.Tag) error {
	for range p.peers {
		if got, err := p.nextSignal(); err != nil {
			return err
		} else if got != want {
			return unexpected(got)
		}
	}
	return nil
}

func (p *pass) nextSignal() (ucp.Tag, error) {
	msg, err := p.rx.Recv(p.ctx)
	defer msg.Release()
	return msg.Tag(), err
}

// send starts a message from the payload. A Send is finished when it returns.
func (p *pass) send(tag ucp.Tag, offset, size int) (ucp.Request, error) {
	data := p.payload[offset : offset+size]
	p.prepare(data, numberOf(tag))
	if p.fromBuffer {
		return p.peers[0].StartSend(tag, p.buffer, offset, size)
	}
	if p.Source == harness.Parts {
		return ucp.Request{}, p.peers[0].SendParts(p.ctx, tag, p.header[:], data[:size-len(p.header)])
	}
	return ucp.Request{}, p.peers[0].Send(p.ctx, tag, data)
}

// acceptLoss counts a truncation in a growing pool and returns the lost
// message's tag. Any other error of a receive ends the run.
func (p *pass) acceptLoss(err error, sizeOf func(ucp.Tag) int) (ucp.Tag, error) {
	var lost *rxpool.LostError
	if p.Contender != harness.Grow || !errors.As(err, &lost) || !errors.Is(err, ucp.ErrTruncated) {
		return 0, err
	}
	if kindOf(lost.Tag) != kindData || seatOf(lost.Tag) >= len(p.peers) || lost.Size != sizeOf(lost.Tag) {
		return 0, fmt.Errorf("the pool reported the loss of a message that was never sent: %w", err)
	}
	p.tally.Lost++
	return lost.Tag, nil
}
