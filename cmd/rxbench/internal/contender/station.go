package contender

import (
	"context"
	"errors"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// carrier is the kind of message that a station's passes are made of.
type carrier interface {
	send(to *ucp.Endpoint, t ucp.Tag, data []byte) error
	// start begins to send the first peer a part of the station's buffer.
	start(t ucp.Tag, offset, size int) (ucp.Request, error)
	// next releases the last message only now, so that its answer did not wait for that.
	next() (ucp.Tag, []byte, error)
}

// station is a worker, its endpoints, and the memory that it sends from.
type station struct {
	harness.Setup
	ledger
	carrier carrier
	ctx     context.Context // ends when the run cannot go on

	ucx     *ucp.Context
	worker  *ucp.Worker
	peers   []*ucp.Endpoint
	buffer  *ucp.Buffer
	payload []byte // the buffer's bytes
}

func (s *station) open(ctx context.Context, setup harness.Setup, c carrier) (err error) {
	s.ctx, s.Setup, s.carrier = ctx, setup, c
	if s.ucx, err = NewContext(setup); err != nil {
		return err
	}
	if s.worker, err = s.ucx.NewWorker(ucp.WorkerConfig{ActiveMessages: s.Contender == harness.Active}); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

func (s *station) Address() []byte { return s.worker.Address() }

func (s *station) Connect(addresses [][]byte) error {
	for _, address := range addresses {
		peer, err := s.worker.Connect(address, ucp.EndpointConfig{})
		if err != nil {
			return err
		}
		s.peers = append(s.peers, peer)
	}
	return nil
}

func (s *station) Run(spec harness.Pass, m *harness.Meter) (harness.Tally, error) {
	p := s.newPass(spec, m)
	loop, sendBytes := p.pingPong, spec.Size
	switch spec.Role {
	case harness.Pour:
		loop, sendBytes = p.pour, p.windowBytes()
	case harness.Drain:
		loop, sendBytes = p.drain, 0
	}
	if err := s.reserve(sendBytes, s.ucx.NewBuffer); err != nil {
		return harness.Tally{}, err
	}
	return p.outcome(m.Time(p.meet, loop))
}

// reserve makes the buffer at least size bytes long.
func (s *station) reserve(size int, allocate func(int) (*ucp.Buffer, error)) error {
	size = max(size, 1)
	if len(s.payload) >= size {
		return nil
	}
	larger, err := allocate(size)
	if err != nil {
		return err
	}
	err = s.closeBuffer()
	s.buffer, s.payload = larger, Touched(larger.Bytes())
	return err
}

func (s *station) closeBuffer() error {
	if s.buffer == nil {
		return nil
	}
	return s.buffer.Close()
}

// Close closes the buffer last, since a failed pass may have left sends that read it, or a late put.
func (s *station) Close() error { return errors.Join(s.ucx.Close(), s.closeBuffer()) }
