// Package session takes two processes through a run: the handshake, the passes
// and the goodbye. Whatever either does, the other's wait is bounded.
package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/control"
)

const (
	watchEvery = 250 * time.Millisecond
	// A failing peer breaks the data path too. This is how long its own
	// account, which says more, may take to arrive.
	explanationWait = 250 * time.Millisecond
)

var errOutOfTurn = errors.New("the peer sent a control message out of turn")

// Side is the code that runs at this end.
type Side struct {
	Open bench.Opener
	UCX  string // the version in use
}

// session is what the client and the server have in common.
type session struct {
	conn    *control.Conn
	setup   bench.Setup
	backend bench.Backend
	ctx     context.Context // ends when the run cannot go on
	abort   context.CancelCauseFunc
}

func newSession(conn *control.Conn, setup bench.Setup) *session {
	s := &session{conn: conn, setup: setup}
	s.ctx, s.abort = context.WithCancelCause(conn.Context())
	return s
}

func (s *session) open(side Side) (control.Identity, error) {
	backend, err := side.Open(s.setup, s.conn.Local())
	if err != nil {
		return control.Identity{}, err
	}
	s.backend = backend
	return control.Identity{UCX: side.UCX, Address: backend.Address()}, nil
}

func (s *session) connect(peer control.Identity) error {
	if err := s.backend.Connect(peer.Address); err != nil {
		return fmt.Errorf("reach the peer with transport %s: %w", s.setup.Transport, err)
	}
	return nil
}

func (s *session) recv() (control.Message, error) { return s.conn.Recv(s.ctx, s.setup.Timeout) }

// watched runs a pass, and aborts it if the back end fails or pulse stands
// still for the timeout. It calls tick now and then from another goroutine.
func (s *session) watched(pulse func() int64, tick func(), pass func() (bench.Tally, error)) (bench.Tally, error) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	failed := s.backend.Done()
	started, over, gone := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		close(started)
		var last int64
		var still time.Duration
		for {
			select {
			case <-over:
				return
			case <-failed:
				s.abort(fmt.Errorf("the connection to the peer failed: %w", s.backend.Err()))
				return
			case <-ticker.C:
			}
			tick()
			if now := pulse(); now != last {
				last, still = now, 0
			} else if still += watchEvery; still >= s.setup.Timeout {
				s.abort(fmt.Errorf("no message from the peer for %v; if the link is only slow, raise --timeout", still))
				return
			}
		}
	}()
	<-started // or its start would compete with the first samples
	tally, err := pass()
	close(over)
	<-gone
	if err != nil {
		err = s.explain(err)
	}
	return tally, err
}

// explain finds the root cause of an error on the data path.
func (s *session) explain(err error) error {
	if errors.Is(err, context.Canceled) {
		err = context.Cause(s.ctx)
	}
	if s.backend.Err() == nil {
		return err
	}
	select {
	case <-s.conn.Context().Done():
		return context.Cause(s.conn.Context())
	case <-time.After(explanationWait):
		return err
	}
}

// close ends the session, telling the peer of err.
func (s *session) close(err error) {
	if err != nil {
		s.conn.Fail(err)
	}
	s.conn.Close()
	if s.backend != nil {
		// Whoever closes second finds its endpoint reset, which is no fault.
		_ = s.backend.Close()
	}
}
