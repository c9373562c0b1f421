package poolbench

import (
	"fmt"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	// Up to this size UCX copies a message at once, so a plain Send costs no
	// more than one from a Buffer.
	plainSendMax = 1 << 10
	// A pool grows to fit at the first loss; this many mean that it never will.
	maxResends = 64
)

// ping drives the ping-pong. Between a reply's arrival and the next send it
// does only what it must: the clock, the histogram and the release all come
// while that message travels.
func (p *pass) ping(m *bench.Meter) error {
	m.Start()
	sending, err := p.send(0)
	if err != nil {
		return err
	}
	for seq := int64(0); ; seq++ {
		if err := sending.Wait(p.ctx); err != nil {
			return err
		}
		reply, ok, err := p.await(seq, seq)
		if err != nil {
			return err
		}
		if !ok {
			return unexpected(tagOf(kindEnd, seq))
		}
		if m.Left(seq+1) <= 0 {
			m.Lap(1)
			reply.Release()
			return p.signal(tagOf(kindEnd, seq+1))
		}
		sending, err = p.send(seq + 1)
		m.Lap(1)
		reply.Release()
		if err != nil {
			return err
		}
	}
}

// pong answers each message with one of its own.
func (p *pass) pong(pulse *atomic.Int64) error {
	for seq := int64(0); ; seq++ {
		msg, ok, err := p.await(seq, seq-1)
		if !ok {
			return err
		}
		sending, err := p.send(seq)
		msg.Release()
		if err != nil {
			return err
		}
		pulse.Add(1)
		if err := sending.Wait(p.ctx); err != nil {
			return err
		}
	}
}

// send starts message seq. The send before it must have finished.
func (p *pass) send(seq int64) (ucp.Request, error) {
	if p.Validate {
		bench.NewPattern(p.outStream, seq).Fill(p.payload)
	}
	p.tally.Sent++
	if p.Size <= plainSendMax {
		return ucp.Request{}, p.peer.Send(p.ctx, tagOf(kindData, seq), p.payload)
	}
	return p.peer.StartSend(tagOf(kindData, seq), p.buffer, 0, p.Size)
}

// await returns message seq, checked, or false if the pass ends in its place.
// Meanwhile it repairs losses: of that message, and of lastSent at the peer.
func (p *pass) await(seq, lastSent int64) (rxpool.Message, bool, error) {
	for range maxResends {
		msg, err := p.pool.Recv(p.ctx)
		if err != nil {
			if err := p.askAgain(err); err != nil {
				return rxpool.Message{}, false, err
			}
			continue
		}
		t := msg.Tag()
		if t == tagOf(kindData, seq) {
			if err := p.accept(msg.Bytes(), seq); err != nil {
				msg.Release()
				return rxpool.Message{}, false, err
			}
			return msg, true, nil
		}
		msg.Release()
		switch t {
		case tagOf(kindEnd, seq):
			return rxpool.Message{}, false, nil
		case tagOf(kindResend, lastSent):
			err = p.resend(lastSent)
		default:
			err = unexpected(t)
		}
		if err != nil {
			return rxpool.Message{}, false, err
		}
	}
	return rxpool.Message{}, false, fmt.Errorf("round trip %d still fails after %d resends", seq, maxResends)
}

func (p *pass) askAgain(recvErr error) error {
	t, err := p.acceptLoss(recvErr)
	if err != nil {
		return err
	}
	return p.signal(tagOf(kindResend, numberOf(t)))
}

func (p *pass) resend(seq int64) error {
	sending, err := p.send(seq)
	if err != nil {
		return err
	}
	return sending.Wait(p.ctx)
}
