package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

const helloTimeout = 10 * time.Second

// ErrNoRun marks a connection that ended before a run was agreed, such as one
// from a port scanner. A server can go on listening after it.
var ErrNoRun = errors.New("no run started")

// Serve answers one session of the leader on conn, and closes conn.
func Serve(ctx context.Context, open Opener, conn net.Conn) error {
	c := Join(open, conn)
	defer c.Close()
	return c.serve(ctx, helloTimeout)
}

// ServeParent answers the process that spawned this one, until that hangs up.
func ServeParent(ctx context.Context, open Opener) error {
	conn, err := adopt(parentFD)
	if err != nil {
		return err
	}
	c := Join(open, conn)
	defer c.Close()
	for err == nil {
		err = c.serve(ctx, MaxTimeout)
	}
	if errors.Is(err, ErrNoRun) && errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *Crew) serve(ctx context.Context, patience time.Duration) (err error) {
	defer context.AfterFunc(ctx, func() { c.abort(context.Cause(ctx)) })()
	s := &session{Crew: c}
	if err = s.welcome(patience); err != nil {
		s.close(err)
		return fmt.Errorf("%w: %w", ErrNoRun, err)
	}
	defer func() { s.close(err) }()
	for leader := c.conns[0]; ; {
		switch m, err := leader.recv(c.ctx, s.timeout()); {
		case err != nil:
			return err
		case m.Bye:
			return leader.send(message{Bye: true})
		case m.Pass == nil:
			return errOutOfTurn
		default:
			if err := s.answer(*m.Pass); err != nil {
				return err
			}
		}
	}
}

func (s *session) welcome(patience time.Duration) error {
	m, err := s.conns[0].recv(s.ctx, patience)
	if err != nil {
		return err
	}
	if m.Hello == nil {
		return errOutOfTurn
	}
	s.setup = m.Hello.Setup
	if err := s.setup.check(); err != nil {
		return err
	}
	self, err := s.openEnd()
	if err != nil {
		return err
	}
	if err := s.connect(m.Hello.Address); err != nil {
		return err
	}
	return s.conns[0].send(message{Welcome: &self})
}

func (s *session) answer(p Pass) error {
	if err := p.check(s.setup); err != nil {
		return err
	}
	p.Role = roles[p.Test].peer
	tally, err := s.run(p, NewMeter(p, Limit{Count: p.Count}, nil))
	if err != nil {
		return err
	}
	return s.conns[0].send(message{Report: &report{Tally: tally, Transports: tally.Transports}})
}
