package contender

import (
	"errors"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

const batchSize = 32

// pour is the sending side of a stream. It ends when the receiver has everything.
func (p *pass) pour() (err error) {
	own := kindData | ucp.Tag(p.Seat)<<seatShift
	sendOne := func(slot int) (ucp.Request, error) {
		t := tagOf(own, p.sent)
		return p.send(t, p.offset(slot), p.sizeOf(t))
	}
	if p.fromBuffer {
		err = p.slide(p.Count, sendOne)
	}
	var batch [batchSize]ucp.Outgoing
	for err == nil && p.sent < p.Count {
		n := 1
		if p.Source == harness.Batch { // of small messages of one size, whose bytes nobody checks
			n = int(min(p.Count-p.sent, batchSize))
			for i := range n {
				batch[i] = ucp.Outgoing{Tag: tagOf(own, p.sent+int64(i)), Data: p.payload[:p.Size]}
			}
			n, err = p.peers[0].SendBatch(p.ctx, batch[:n])
			p.sent += int64(n)
		} else {
			_, err = sendOne(0)
		}
		p.meter.Lap(int64(n))
	}
	if err != nil {
		return err
	}
	p.meter.Mark()
	return p.expect(kindEnd)
}

// drain is the receiving side of the streams of all peers.
func (p *pass) drain() error {
	// skew sums each message's number less that of the message which it would be if all came
	// in order. It ends at zero unless a duplicate stood in for a missing message.
	var skew int64
	for range p.peers {
		for seq := range p.Count {
			t, err := p.take()
			if err != nil {
				return err
			}
			skew += numberOf(t) - seq
			p.meter.Lap(1)
		}
	}
	if skew != 0 {
		return errors.New("the stream held a message twice")
	}
	return p.signal(kindEnd)
}

// take checks the next message of any stream, or counts its loss.
func (p *pass) take() (ucp.Tag, error) {
	t, data, err := p.carrier.next()
	switch {
	case err != nil:
		return p.acceptLoss(err)
	case kindOf(t) != kindData || seatOf(t) >= len(p.peers):
		return t, unexpected(t)
	}
	return t, p.read(data, numberOf(t), p.sizeOf(t))
}
