package contender

import (
	"context"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// A tag has a kind in its top byte, the sender's seat in the next, and a number
// below. All kinds but kindData and kindKey are empty, so no pool can truncate them.
const (
	kindData   ucp.Tag = (iota + 1) << 56 // the number is the message's place in the pass
	kindMeet                              // one leg of the opening exchange
	kindResend                            // the numbered message was lost
	kindCredit                            // the receiver has taken another chunk of a stream
	kindEnd                               // the pass had that many iterations
	kindDone                              // the answer to kindEnd, or to kindRound
	kindKey                               // holds the key to the memory of the puts or gets
	kindAlive                             // that many puts or gets have ended
	kindRound                             // that many are to be checked, or prepared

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

// course is a station's state during a harness.Pass, whatever carries the messages.
type course struct {
	harness.Pass
	meter      *harness.Meter
	tally      harness.Tally
	fromBuffer bool
	// The patterns differ by pass and by direction.
	outStream, inStream uint64
}

func (s *station) begin(p harness.Pass, m *harness.Meter) course {
	s.passes++
	c := course{Pass: p, meter: m, outStream: 2 * s.passes, inStream: 2*s.passes + 1}
	if !p.Role.SendsFirst() {
		c.outStream, c.inStream = c.inStream, c.outStream
	}
	c.fromBuffer = s.Source == harness.Buffer || s.Source == "" && (p.Role == harness.Pour || p.Size > plainSendMax)
	return c
}

// greet ends with a signal to whoever sends first, which starts the pass.
func (c *course) greet(signal, expect func(ucp.Tag) error) error {
	first, second := expect, signal
	if c.Role.SendsFirst() {
		first, second = second, first
	}
	rounds := int64(meetRounds)
	if c.Count > 0 {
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

// offset is where the bytes of a slot of the window begin. Unfinished operations
// can share their bytes unless each has its own pattern.
func (c *course) offset(slot int) int {
	if c.Validate {
		return slot * c.Size
	}
	return 0
}

// windowBytes is the size of all slots together.
func (c *course) windowBytes() int { return c.offset(c.Window-1) + c.Size }

// prepare counts message seq as sent, and writes its bytes if they are to be checked.
func (c *course) prepare(data []byte, seq int64) {
	c.tally.Sent++
	if c.Validate {
		harness.NewPattern(c.outStream, seq).Fill(data)
	}
}

// accept counts message seq and checks its length, and its bytes if asked to.
func (c *course) accept(data []byte, seq int64, size int) error {
	c.tally.Received++
	c.tally.Bytes += int64(size)
	if len(data) != size {
		return fmt.Errorf("message %d has %d bytes, not %d", seq, len(data), size)
	}
	if c.Validate {
		if err := harness.NewPattern(c.inStream, seq).Check(data); err != nil {
			return fmt.Errorf("validation failed in message %d: %w", seq, err)
		}
	}
	return nil
}

// slide keeps the window full until the meter ends the pass, and then lets it
// empty. It returns how many operations it has started.
func (c *course) slide(ctx context.Context, window []ucp.Request, start func(seq int64, slot int) (ucp.Request, error)) (begun int64, err error) {
	free, oldest, unfinished := 0, 0, 0
	after := func(slot int) int {
		if slot+1 == len(window) {
			return 0
		}
		return slot + 1
	}
	for err == nil {
		switch {
		case unfinished < len(window) && c.meter.Left(begun) > 0:
			window[free], err = start(begun, free)
			free = after(free)
			begun++
			unfinished++
		case unfinished == 0:
			return begun, nil
		default:
			if err := window[oldest].Wait(ctx); err != nil {
				return begun, err
			}
			c.meter.Lap(1)
			oldest = after(oldest)
			unfinished--
		}
	}
	return begun, err
}
