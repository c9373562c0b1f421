package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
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
	conn, err := net.FileConn(os.Stdin)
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
	s, leader := &session{Crew: c}, c.conns[0]
	defer func() { s.close(err) }()
	m, err := leader.recv(c.ctx, patience)
	if err == nil {
		m, err = s.welcome(m.Hello)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoRun, err)
	}
	for err == nil {
		if err := leader.send(m); err != nil {
			return cmp.Or(context.Cause(c.ctx), err)
		}
		if m, err = leader.recv(c.ctx, s.timeout()); err != nil || m.Bye {
			return err
		}
		m, err = s.answer(m.Pass)
	}
	return err
}

func (s *session) welcome(h *hello) (message, error) {
	if h == nil {
		return message{}, errOutOfTurn
	}
	s.setup = h.Setup
	if err := s.setup.check(); err != nil {
		return message{}, err
	}
	self, err := s.openEnd()
	if err == nil {
		err = s.connect(h.Address)
	}
	return message{Welcome: &self}, err
}

func (s *session) answer(p *Pass) (message, error) {
	if p == nil {
		return message{}, errOutOfTurn
	}
	if err := p.check(s.setup); err != nil {
		return message{}, err
	}
	p.Role = traits[p.Test].peer
	tally, err := s.run(*p, NewMeter(*p))
	return message{Report: &tally}, err
}
