package poolbench

import (
	"errors"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/rxpool"
)

// sink is the receiving side of a stream.
type sink struct {
	*pass
	batch [32]rxpool.Message
	total int64 // negative until the source says
	seen  int64 // received or lost
	// skew is the sum of the numbers seen less the sum of 0 to seen-1. It ends
	// at zero unless a duplicate stood in for a missing message.
	skew int64
}

func newSink(p *pass) *sink { return &sink{pass: p, total: -1} }

// drain goes by the count in the end marker, which can overtake large messages.
func (s *sink) drain(pulse *atomic.Int64) error {
	chunk := chunk(s.Pass)
	for credited := int64(0); s.total < 0 || s.seen < s.total; {
		if err := s.receive(); err != nil {
			return err
		}
		pulse.Add(1)
		for ; s.seen-credited >= chunk; credited += chunk {
			if err := s.signal(kindCredit); err != nil {
				return err
			}
		}
	}
	if s.skew != 0 {
		return errors.New("the stream held a message twice")
	}
	return s.signal(kindDone)
}

func (s *sink) receive() error {
	n, err := s.pool.RecvBatch(s.ctx, s.batch[:])
	if err != nil {
		t, err := s.acceptLoss(err)
		if err == nil {
			s.see(numberOf(t))
		}
		return err
	}
	for _, msg := range s.batch[:n] {
		if err == nil {
			err = s.take(msg)
		}
		msg.Release()
	}
	return err
}

func (s *sink) take(msg rxpool.Message) error {
	switch t := msg.Tag(); kindOf(t) {
	case kindData:
		s.see(numberOf(t))
		return s.accept(msg.Bytes(), numberOf(t))
	case kindEnd:
		s.total = numberOf(t)
		return nil
	default:
		return unexpected(t)
	}
}

func (s *sink) see(seq int64) {
	s.skew += seq - s.seen
	s.seen++
}
