package contender

import (
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// A tag has a kind in its top byte, the sender's seat in the next, and a number
// below. All kinds but kindData are empty, so no pool can truncate them.
const (
	kindData   ucp.Tag = (iota + 1) << 56 // the number is the message's place in the pass
	kindMeet                              // one leg of the opening exchange
	kindResend                            // the numbered message was lost
	kindCredit                            // the receiver has taken another chunk of a stream
	kindEnd                               // the pass had that many iterations
	kindDone                              // the answer to kindEnd

	pileTag ucp.Tag = 1 << 63 // ends a backlog; the pool's filter lets it pass

	seatShift = 48
)

func kindOf(t ucp.Tag) ucp.Tag              { return t >> 56 << 56 }
func seatOf(t ucp.Tag) int                  { return int(uint8(t >> seatShift)) }
func numberOf(t ucp.Tag) int64              { return int64(t & (1<<seatShift - 1)) }
func tagOf(kind ucp.Tag, num int64) ucp.Tag { return kind | ucp.Tag(num) }

func unexpected(t ucp.Tag) error { return fmt.Errorf("unexpected message with tag %#x", uint64(t)) }

const (
	// meetRounds open a pass in which the first sample shows, as its maximum.
	meetRounds = 16
	// Up to this size UCX copies a message at once, so a plain Send costs no
	// more than one from a Buffer.
	plainSendMax = 1 << 10
)

// pass is a pool's state during a harness.Pass.
type pass struct {
	harness.Pass
	*pool
	meter      *harness.Meter
	tally      harness.Tally
	fromBuffer bool
	// The patterns differ by pass and by direction.
	outStream, inStream uint64
}

func newPass(owner *pool, spec harness.Pass, m *harness.Meter) *pass {
	p := &pass{Pass: spec, pool: owner, meter: m, outStream: 2 * owner.passes, inStream: 2*owner.passes + 1}
	if !spec.Role.SendsFirst() {
		p.outStream, p.inStream = p.inStream, p.outStream
	}
	p.fromBuffer = p.Source == harness.Buffer || p.Source == "" && (spec.Role == harness.Pour || spec.Size > plainSendMax)
	return p
}

// meet ends with a signal to whoever sends first, which starts the pass.
func (p *pass) meet() error {
	first, second := p.expect, p.signal
	if p.Role.SendsFirst() {
		first, second = second, first
	}
	rounds := int64(meetRounds)
	if p.Count > 0 {
		rounds = countedMeetRounds
	}
	for i := range rounds {
		if err := first(tagOf(kindMeet, i)); err != nil {
			return err
		}
		if err := second(tagOf(kindMeet, i)); err != nil {
			return err
		}
	}
	return nil
}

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
	if p.Validate {
		harness.NewPattern(p.outStream, numberOf(tag)).Fill(data)
	}
	p.tally.Sent++
	if p.fromBuffer {
		return p.peers[0].StartSend(tag, p.buffer, offset, size)
	}
	if p.Source == harness.Parts {
		return ucp.Request{}, p.peers[0].SendParts(p.ctx, tag, p.header[:], data[:size-len(p.header)])
	}
	return ucp.Request{}, p.peers[0].Send(p.ctx, tag, data)
}

// accept counts message seq and checks its length, and its bytes if asked to.
func (p *pass) accept(data []byte, seq int64, size int) error {
	p.tally.Received++
	p.tally.Bytes += int64(size)
	if len(data) != size {
		return fmt.Errorf("message %d has %d bytes, not %d", seq, len(data), size)
	}
	if p.Validate {
		if err := harness.NewPattern(p.inStream, seq).Check(data); err != nil {
			return fmt.Errorf("validation failed in message %d: %w", seq, err)
		}
	}
	return nil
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
