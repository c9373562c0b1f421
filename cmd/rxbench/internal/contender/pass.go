package contender

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// A tag has a kind in its top byte, the sender's seat in the next, and a number
// below. All kinds but kindData and kindKey are empty, so no pool can truncate them.
const (
	kindData   ucp.Tag = (iota + 1) << 56 // the number is the message's place in the pass
	kindMeet                              // one leg of the opening exchange
	kindResend                            // the numbered message was lost
	kindEnd                               // the round trips, a stream, or a round of puts or gets, are over
	kindReady                             // the owner's memory is ready for a round
	kindKey                               // holds the key to the memory of the puts or gets

	seatShift = 48
)

func kindOf(t ucp.Tag) ucp.Tag              { return t >> 56 << 56 }
func seatOf(t ucp.Tag) int                  { return int(uint8(t >> seatShift)) }
func numberOf(t ucp.Tag) int64              { return int64(t & (1<<seatShift - 1)) }
func tagOf(kind ucp.Tag, num int64) ucp.Tag { return kind | ucp.Tag(num) }

func unexpected(t ucp.Tag) error { return fmt.Errorf("unexpected message with tag %#x", uint64(t)) }

const (
	// meetRounds open a pass, whose first sample shows as its maximum. Peers that may share a core have fewer.
	meetRounds = 16
	// Up to this size UCX copies a message at once, so a plain Send costs no
	// more than one from a Buffer.
	plainSendMax = 1 << 10
)

// pass is a station's state during a harness.Pass, whatever carries the messages.
type pass struct {
	harness.Pass
	*station
	meter      *harness.Meter
	fromBuffer bool
	window     []ucp.Request
	sizes      [][]int // each seat's cycle
}

func (s *station) newPass(spec harness.Pass, m *harness.Meter) *pass {
	s.begin(spec)
	p := &pass{Pass: spec, station: s, meter: m}
	p.fromBuffer = s.Source == harness.Buffer || s.Source == "" && (p.Role == harness.Pour || p.Size > plainSendMax)
	p.window = make([]ucp.Request, p.Window)
	for seat := range s.Peers() {
		p.sizes = append(p.sizes, p.Sizes(seat))
	}
	return p
}

// outcome is what Run returns for a pass that ended with err.
func (p *pass) outcome(err error) (harness.Tally, error) {
	p.tally.Transports = p.peers[0].Transports()
	return p.tally, err
}

// meet ends with a signal to whoever sends first, which starts the pass.
func (p *pass) meet() error {
	signal, expect := func() error { return p.signal(kindMeet) }, func() error { return p.expect(kindMeet) }
	return play(p.Role.Greeting(), int64(max(meetRounds/p.Peers(), 2)), signal, expect)
}

// signal sends every peer an empty message.
func (p *pass) signal(t ucp.Tag) error {
	for _, peer := range p.peers {
		if err := p.carrier.send(peer, t, nil); err != nil {
			return err
		}
	}
	return nil
}

// expect takes a signal from every peer.
func (p *pass) expect(want ucp.Tag) error {
	for range p.peers {
		if got, _, err := p.carrier.next(); err != nil || got != want {
			return cmp.Or(err, unexpected(got))
		}
	}
	return nil
}

func (p *pass) sizeOf(t ucp.Tag) int {
	cycle := p.sizes[seatOf(t)]
	return cycle[numberOf(t)&int64(len(cycle)-1)]
}

// offset is where the bytes of a slot of the window begin. Unfinished operations
// can share their bytes unless each has its own content.
func (p *pass) offset(slot int) int {
	if p.Validate {
		return slot * p.Size
	}
	return 0
}

// windowBytes is the size of all slots together.
func (p *pass) windowBytes() int { return p.offset(p.Window-1) + slices.Max(p.sizes[p.Seat]) }

// send starts a message from the payload. One that is not from the Buffer is finished when it returns.
func (p *pass) send(t ucp.Tag, offset, size int) (ucp.Request, error) {
	data := p.write(p.payload[offset:offset+size], numberOf(t))
	if p.fromBuffer {
		return p.carrier.start(t, offset, size)
	}
	return ucp.Request{}, p.carrier.send(p.peers[0], t, data)
}

// acceptLoss counts a truncation in a growing pool and returns the lost
// message's tag. Any other error of a receive ends the run.
func (p *pass) acceptLoss(err error) (ucp.Tag, error) {
	lost := Truncation(p.Setup, err)
	if lost == nil {
		return 0, err
	}
	if kindOf(lost.Tag) != kindData || seatOf(lost.Tag) >= len(p.peers) || lost.Size != p.sizeOf(lost.Tag) {
		return 0, fmt.Errorf("the pool reported the loss of a message that was never sent: %w", err)
	}
	p.tally.Lost++
	return lost.Tag, nil
}

// slide runs n operations, with the window as full as it can be.
func (p *pass) slide(n int64, start func(slot int) (ucp.Request, error)) (err error) {
	width := min(n, int64(len(p.window)))
	for i, slot := int64(0), 0; i < n+width && err == nil; i, slot = i+1, slot+1 {
		if int64(slot) == width {
			slot = 0
		}
		if i >= width {
			if err := p.window[slot].Wait(p.ctx); err != nil {
				return err
			}
			p.meter.Lap(1)
		}
		if i < n {
			p.window[slot], err = start(slot)
		}
	}
	return err
}
