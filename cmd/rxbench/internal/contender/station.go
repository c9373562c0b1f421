package contender

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// station is a worker, its endpoints, and the memory that it sends from.
type station struct {
	harness.Setup
	life context.Context // ends with the session, or when an endpoint fails
	fail context.CancelCauseFunc
	ctx  context.Context // for calls

	ucx     *ucp.Context
	worker  *ucp.Worker
	peers   []*ucp.Endpoint
	buffer  *ucp.Buffer
	payload []byte // the buffer's bytes, or a slice where the Source asks for one
	passes  uint64
}

func (s *station) open(ctx context.Context, setup harness.Setup, config ucp.Config, worker ucp.WorkerConfig) (err error) {
	s.Setup = setup
	s.ucx, err = ucp.NewContext(config)
	if err != nil {
		return startError(setup, err)
	}
	s.worker, err = s.ucx.NewWorker(worker)
	if err != nil {
		return errors.Join(startError(setup, err), s.Close())
	}
	s.life, s.fail = context.WithCancelCause(ctx)
	s.ctx = callContext(s.life, setup, s.ucx)
	return nil
}

func startError(s harness.Setup, err error) error {
	return fmt.Errorf("start UCX with transport %s: %w", s.Transport, err)
}

func (s *station) Address() []byte { return s.worker.Address() }

func (s *station) Connect(addresses [][]byte) error {
	for _, address := range addresses {
		peer, err := s.worker.Connect(address, ucp.EndpointConfig{})
		if err != nil {
			return err
		}
		s.peers = append(s.peers, peer)
		go func() { // a receive would not notice
			<-peer.Done()
			s.fail(fmt.Errorf("the connection to the peer failed: %w", peer.Err()))
		}()
	}
	return nil
}

// outcome is what Run returns for a pass that ended with err.
func (s *station) outcome(t harness.Tally, err error) (harness.Tally, error) {
	if err != nil {
		err = cmp.Or(context.Cause(s.life), err)
	}
	t.Transports = s.peers[0].Transports()
	return t, err
}

// reserve makes the payload at least size bytes long.
func (s *station) reserve(size int) error {
	old := s.buffer
	err := enlarge(&s.buffer, size, s.ucx.NewBuffer)
	if s.buffer == old {
		return err
	}
	s.payload = s.buffer.Bytes()
	if s.Source != "" && s.Source != harness.Buffer {
		s.payload = bytes.Clone(s.payload)
	}
	return err
}

// enlarge replaces *b if it is nil, or shorter than size.
func enlarge(b **ucp.Buffer, size int, allocate func(int) (*ucp.Buffer, error)) error {
	old := *b
	if old != nil && len(old.Bytes()) >= size {
		return nil
	}
	larger, err := allocate(max(size, 1))
	if err != nil {
		return err
	}
	harness.TouchPages(larger.Bytes())
	*b = larger
	return closeBuffer(old)
}

func closeBuffer(b *ucp.Buffer) error {
	if b == nil {
		return nil
	}
	return b.Close()
}

// Close closes the buffer last, since a failed pass may have left sends that read it.
func (s *station) Close() error { return errors.Join(s.ucx.Close(), closeBuffer(s.buffer)) }
