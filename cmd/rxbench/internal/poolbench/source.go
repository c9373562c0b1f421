package poolbench

import (
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/ucp"
)

// chunk is the number of messages that one credit stands for. UCX has no flow
// control, so without credits a slower receiver would queue the whole run.
func chunk(p bench.Pass) int64 {
	return int64(max(min(16<<20/max(p.Size, 1), 2048), p.Window))
}

// source is the sending side of a stream.
type source struct {
	*pass
	window     []ucp.Request // a ring
	head, tail int           // the next slot to fill, and the oldest in use
	finished   int64
	chunk      int64
	credited   int64 // messages that the receiver is known to have taken
}

func newSource(p *pass) *source {
	return &source{pass: p, window: make([]ucp.Request, p.Window), chunk: chunk(p.Pass)}
}

// bytes is the size of the send buffer. Unfinished sends can share their bytes
// unless each has its own pattern.
func (s *source) bytes() int {
	if s.Validate {
		return s.Size * s.Window
	}
	return s.Size
}

// stream keeps the window full, and ends when the receiver has everything.
func (s *source) stream(m *bench.Meter) error {
	// Reading the clock costs about as much as sending a small message.
	stride := int64(min(max(64<<10/max(s.Size, 1), 1), 32))
	var untimed int64
	m.Start()
	for {
		open := s.tally.Sent - s.finished
		if open < int64(len(s.window)) && m.Left(s.tally.Sent) > 0 {
			if err := s.startNext(); err != nil {
				return err
			}
			continue
		}
		if open == 0 {
			break
		}
		if err := s.finishOldest(); err != nil {
			return err
		}
		if untimed++; untimed == stride {
			m.Lap(untimed)
			untimed = 0
		}
	}
	if untimed > 0 {
		m.Lap(untimed)
	}
	if err := s.conclude(); err != nil {
		return err
	}
	m.Extend()
	return nil
}

func (s *source) startNext() (err error) {
	seq := s.tally.Sent
	if seq-s.credited >= 2*s.chunk {
		if err := s.expect(kindCredit); err != nil {
			return err
		}
		s.credited += s.chunk
	}
	offset := 0
	if s.Validate {
		offset = s.head * s.Size
		bench.NewPattern(s.outStream, seq).Fill(s.payload[offset : offset+s.Size])
	}
	s.window[s.head], err = s.peer.StartSend(tagOf(kindData, seq), s.buffer, offset, s.Size)
	s.tally.Sent++
	if s.head++; s.head == len(s.window) {
		s.head = 0
	}
	return err
}

func (s *source) finishOldest() error {
	err := s.window[s.tail].Wait(s.ctx)
	s.finished++
	if s.tail++; s.tail == len(s.window) {
		s.tail = 0
	}
	return err
}

// conclude also collects the last credits, which the next pass must not see.
func (s *source) conclude() error {
	if err := s.signal(tagOf(kindEnd, s.tally.Sent)); err != nil {
		return err
	}
	for done := false; !done || s.tally.Sent-s.credited >= s.chunk; {
		switch t, err := s.nextSignal(); {
		case err != nil:
			return err
		case t == kindCredit:
			s.credited += s.chunk
		case t == kindDone:
			done = true
		default:
			return unexpected(t)
		}
	}
	return nil
}
