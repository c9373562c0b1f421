package contender

import (
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// A pool grows to fit at the first loss; this many mean that it never will.
const maxResends = 64

// pingPong is the loop of both ends. Each does only what it must between a message's arrival and
// its next send: the clock, the histogram and the release all come while that message travels.
func (p *pass) pingPong() (err error) {
	var sending ucp.Request
	next := int64(0) // to send
	if p.Role == harness.Ping {
		sending, err = p.send(kindData, 0, p.Size)
		next++
	}
	for seq := int64(0); seq < p.Count && err == nil; seq++ {
		if err = p.await(sending, tagOf(kindData, seq), next-1); err != nil {
			return err
		}
		if next < p.Count {
			sending, err = p.send(tagOf(kindData, next), 0, p.Size)
			next++
		}
		p.meter.Lap(1)
	}
	switch {
	case err != nil:
		return err
	case p.Role == harness.Ping:
		return p.signal(kindEnd)
	}
	return p.await(sending, kindEnd, next-1) // since the last answer may be lost too
}

// await finishes the sending of message lastSent, and takes the message with the wanted
// tag. Meanwhile it repairs the loss of either.
func (p *pass) await(sending ucp.Request, want ucp.Tag, lastSent int64) error {
	for range maxResends {
		if err := sending.Wait(p.ctx); err != nil {
			return err
		}
		t, data, err := p.carrier.next()
		switch {
		case err != nil:
			if t, err = p.acceptLoss(err); err == nil {
				err = p.signal(tagOf(kindResend, numberOf(t)))
			}
		case t == want && kindOf(t) == kindData:
			return p.read(data, numberOf(t), p.Size)
		case t == want:
			return nil
		case t == tagOf(kindResend, lastSent):
			sending, err = p.send(tagOf(kindData, lastSent), 0, p.Size)
		default:
			err = unexpected(t)
		}
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("round trip %d still fails after %d resends", lastSent, maxResends)
}
