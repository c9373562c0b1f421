package contender

import (
	"fmt"

	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// A pool grows to fit at the first loss; this many mean that it never will.
const maxResends = 64

// ping does only what it must between a reply's arrival and the next send: the
// clock, the histogram and the release all come while that message travels.
func (p *pass) ping() error {
	sending, err := p.send(tagOf(kindData, 0), 0, p.Size)
	for seq := int64(0); err == nil; seq++ {
		var reply rxpool.Message
		if reply, err = p.await(sending, seq, seq); err != nil {
			return err
		}
		if reply.Tag() != tagOf(kindData, seq) {
			reply.Release()
			return unexpected(tagOf(kindEnd, seq))
		}
		if p.meter.Left(seq+1) <= 0 {
			p.meter.Lap(1)
			reply.Release()
			return p.signal(tagOf(kindEnd, seq+1))
		}
		sending, err = p.send(tagOf(kindData, seq+1), 0, p.Size)
		p.meter.Lap(1)
		reply.Release()
	}
	return err
}

// pong answers each message with one of its own.
func (p *pass) pong() (err error) {
	var sending ucp.Request
	for seq := int64(0); err == nil; seq++ {
		var msg rxpool.Message
		if msg, err = p.await(sending, seq, seq-1); err != nil || msg.Tag() == tagOf(kindEnd, seq) {
			msg.Release()
			return err
		}
		sending, err = p.send(tagOf(kindData, seq), 0, p.Size)
		p.meter.Lap(1)
		msg.Release()
	}
	return err
}

// await finishes the sending of message lastSent, and returns message seq,
// checked, or the end of the pass in its place. Meanwhile it repairs the loss of either.
func (p *pass) await(sending ucp.Request, seq, lastSent int64) (rxpool.Message, error) {
	for range maxResends {
		if err := sending.Wait(p.ctx); err != nil {
			return rxpool.Message{}, err
		}
		msg, err := p.rx.Recv(p.ctx)
		switch t := msg.Tag(); {
		case err != nil:
			err = p.askAgain(err)
		case t == tagOf(kindData, seq):
			if err = p.accept(msg.Bytes(), seq, p.Size); err == nil {
				return msg, nil
			}
		case t == tagOf(kindEnd, seq):
			return msg, nil
		case t == tagOf(kindResend, lastSent):
			sending, err = p.send(tagOf(kindData, lastSent), 0, p.Size)
		default:
			err = unexpected(t)
		}
		msg.Release()
		if err != nil {
			return rxpool.Message{}, err
		}
	}
	return rxpool.Message{}, fmt.Errorf("round trip %d still fails after %d resends", seq, maxResends)
}

func (p *pass) askAgain(recvErr error) error {
	t, err := p.acceptLoss(recvErr, func(ucp.Tag) int { return p.Size })
	if err != nil {
		return err
	}
	return p.signal(tagOf(kindResend, numberOf(t)))
}
