package contender

import (
	"errors"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// sink is the receiving side of the streams of all peers.
type sink struct {
	*pass
	inflows     []inflow // by seat
	chunk       int64
	ended       int   // streams whose length is known
	total, seen int64 // messages in those, and messages received or lost
	// skew sums each message's number less its place in the order of arrival.
	// It ends at zero unless a duplicate stood in for a missing message.
	skew  int64
	batch [batchSize]rxpool.Message
}

type inflow struct {
	sizes          cycle
	seen, credited int64
}

func newSink(p *pass) *sink {
	s := &sink{pass: p, chunk: p.chunk()}
	for seat := range p.peers {
		s.inflows = append(s.inflows, inflow{sizes: p.Sizes(seat)})
	}
	return s
}

// drain goes by the counts in the end markers, which can overtake large messages.
func (s *sink) drain() (err error) {
	for err == nil && (s.ended < len(s.inflows) || s.seen < s.total) {
		if s.Backlog > 0 && s.seen%s.Backlog == 0 && s.seen < s.Count {
			err = s.awaitPile()
		}
		if err == nil {
			err = s.receive()
		}
	}
	if err == nil && s.skew != 0 {
		err = errors.New("the stream held a message twice")
	}
	if err != nil {
		return err
	}
	return s.signal(kindDone)
}

// awaitPile keeps the worker going, so that messages pile up inside UCX.
func (s *sink) awaitPile() error {
	pile, err := s.worker.StartRecv(ucp.Exact(pileTag), s.buffer, 0, 1)
	if err == nil {
		_, err = pile.Wait(s.ctx)
	}
	return err
}

func (s *sink) receive() (err error) {
	n := 1
	if s.Source == "" || s.Source == harness.Batch {
		n, err = s.rx.RecvBatch(s.ctx, s.batch[:])
	} else {
		s.batch[0], err = s.rx.Recv(s.ctx)
	}
	if err != nil {
		t, err := s.acceptLoss(err, s.sizeOf)
		if err != nil {
			return err
		}
		return s.see(t)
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
	switch t := msg.Tag(); {
	case kindOf(t) == kindData && seatOf(t) < len(s.inflows):
		if err := s.accept(msg.Bytes(), numberOf(t), s.sizeOf(t)); err != nil {
			return err
		}
		return s.see(t)
	case kindOf(t) == kindEnd:
		s.ended++
		s.total += numberOf(t)
		return nil
	default:
		return unexpected(t)
	}
}

func (s *sink) sizeOf(t ucp.Tag) int { return s.inflows[seatOf(t)].sizes.size(numberOf(t)) }

// see counts a message, and gives its sender a credit for each chunk.
func (s *sink) see(t ucp.Tag) error {
	from := &s.inflows[seatOf(t)]
	s.skew += numberOf(t) - from.seen
	s.seen++
	from.seen++
	s.meter.Lap(1)
	if from.seen-from.credited < s.chunk {
		return nil
	}
	from.credited = from.seen
	return s.peers[seatOf(t)].Send(s.ctx, kindCredit, nil)
}
