package contender

import (
	"cmp"
	"slices"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

const batchSize = 32

// chunk is the number of messages that one credit stands for. UCX has no flow
// control, so without credits a slower receiver would queue the whole run.
func (p *pass) chunk() int64 {
	return cmp.Or(p.Backlog, int64(max(min(16<<20/max(p.Size, 1), 2048), p.Window)))
}

// cycle is the sizes of a stream's messages.
type cycle []int

func (c cycle) size(seq int64) int { return c[seq&int64(len(c)-1)] }

// source is the sending side of a stream.
type source struct {
	*pass
	sizes    cycle
	data     ucp.Tag       // kindData, with this end's seat
	window   []ucp.Request // a ring
	slot     int           // the next to fill
	finished int64
	credits  int64
	batch    [batchSize]ucp.Outgoing
}

func newSource(p *pass) *source {
	data := kindData | ucp.Tag(p.Seat)<<seatShift
	return &source{pass: p, sizes: p.Sizes(p.Seat), data: data, window: make([]ucp.Request, p.Window)}
}

// bytes is the size of the payload. Unfinished sends can share their bytes
// unless each has its own pattern.
func (s *source) bytes() int {
	if s.Validate {
		return slices.Max(s.sizes) * s.Window
	}
	return slices.Max(s.sizes)
}

// pour stays within two chunks of the receiver, or piles up one at a time for a
// backlog. It ends when the receiver has everything.
func (s *source) pour() (err error) {
	step, chunk := s.sendOne, s.chunk()
	if s.fromBuffer {
		step = s.startOne
	} else if s.Source == harness.Batch {
		step = s.sendBatch
	}
	allowed := cmp.Or(s.Backlog, 2*chunk)
	for err == nil && s.meter.Left(s.tally.Sent) > 0 {
		if s.tally.Sent >= allowed {
			err = s.expect(kindCredit)
			s.credits++
			allowed += chunk
		} else if err = step(); err == nil && s.Backlog > 0 && s.tally.Sent == allowed {
			err = s.signal(pileTag)
		}
	}
	for err == nil && s.fromBuffer && s.finished < s.tally.Sent {
		err = s.finish(int(s.finished % int64(s.Window)))
	}
	if err != nil {
		return err
	}
	return s.meter.Await(s.conclude)
}

func (s *source) sendOne() error {
	_, err := s.send(tagOf(s.data, s.tally.Sent), 0, s.sizes.size(s.tally.Sent))
	s.meter.Lap(1)
	return err
}

func (s *source) sendBatch() error {
	batch := s.batch[:min(s.meter.Left(s.tally.Sent), batchSize)]
	for i := range batch {
		seq := s.tally.Sent + int64(i)
		batch[i] = ucp.Outgoing{Tag: tagOf(s.data, seq), Data: s.payload[:s.sizes.size(seq)]}
	}
	n, err := s.peers[0].SendBatch(s.ctx, batch)
	s.tally.Sent += int64(n)
	s.meter.Lap(int64(n))
	return err
}

// startOne fills a free slot of the window, or else frees one.
func (s *source) startOne() (err error) {
	if s.tally.Sent-s.finished == int64(s.Window) {
		return s.finish(s.slot)
	}
	s.window[s.slot], err = s.send(tagOf(s.data, s.tally.Sent), s.offset(s.slot), s.sizes.size(s.tally.Sent))
	s.slot++
	if s.slot == s.Window {
		s.slot = 0
	}
	return err
}

func (s *source) finish(slot int) error {
	if err := s.window[slot].Wait(s.ctx); err != nil {
		return err
	}
	s.finished++
	s.meter.Lap(1)
	return nil
}

// conclude also collects the last credits, which the next pass must not see.
func (s *source) conclude() error {
	if err := s.signal(tagOf(kindEnd, s.tally.Sent)); err != nil {
		return err
	}
	for done := false; !done || s.credits < s.tally.Sent/s.chunk(); {
		switch t, err := s.nextSignal(); {
		case err != nil:
			return err
		case t == kindCredit:
			s.credits++
		case t == kindDone:
			done = true
		default:
			return unexpected(t)
		}
	}
	return nil
}
