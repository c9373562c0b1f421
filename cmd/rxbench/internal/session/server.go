package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/control"
)

const helloTimeout = 10 * time.Second

// ErrNoRun marks a connection that ended before a run was agreed, such as one
// from a port scanner. A server can go on listening after it.
var ErrNoRun = errors.New("no run started")

// Serve answers one client's run, and closes conn.
func Serve(ctx context.Context, conn net.Conn, side Side) error {
	s := newSession(control.New(conn), bench.Setup{Timeout: helloTimeout})
	defer context.AfterFunc(ctx, func() { s.abort(context.Cause(ctx)) })()
	if err := s.welcome(side); err != nil {
		s.close(err)
		return fmt.Errorf("%w: %w", ErrNoRun, err)
	}
	err := s.serve()
	s.close(err)
	return err
}

func (s *session) welcome(side Side) error {
	m, err := s.recv()
	if err != nil {
		return err
	}
	if m.Hello == nil {
		return errOutOfTurn
	}
	if err := m.Hello.Setup.Check(); err != nil {
		return err
	}
	s.setup = m.Hello.Setup
	self, err := s.open(side)
	if err != nil {
		return err
	}
	if err := s.connect(m.Hello.Identity); err != nil {
		return err
	}
	return s.conn.Send(control.Message{Welcome: &self})
}

func (s *session) serve() error {
	for {
		switch m, err := s.recv(); {
		case err != nil:
			return err
		case m.Bye:
			return s.conn.Send(control.Message{Bye: true})
		case m.Pass == nil:
			return errOutOfTurn
		default:
			if err := s.answer(*m.Pass); err != nil {
				return err
			}
		}
	}
}

func (s *session) answer(p bench.Pass) error {
	if err := p.Check(s.setup); err != nil {
		return err
	}
	var pulse atomic.Int64
	tally, err := s.watched(pulse.Load, func() {}, func() (bench.Tally, error) {
		return s.backend.Answer(s.ctx, p, &pulse)
	})
	if err != nil {
		return err
	}
	return s.conn.Send(control.Message{Report: &control.Report{Tally: tally, Transports: s.backend.Transports()}})
}
