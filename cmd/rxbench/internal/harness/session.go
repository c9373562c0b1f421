package harness

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/ucxrx/ucxrx/ucp"
)

// A failing peer breaks the data path too. This is how long its own
// account, which says more, may take to arrive.
const explanationWait = 250 * time.Millisecond

var errOutOfTurn = errors.New("the peer sent a control message out of turn")

// session is the life of one End, at the leader or at a peer.
type session struct {
	*Crew
	setup  Setup
	end    End
	hasRun bool // a pass
}

// timeout is how long another end may be silent. Until the first pass is over, that end is still
// starting and connecting, which a short setting is not meant to judge.
func (s *session) timeout() time.Duration {
	if !s.hasRun {
		return max(s.setup.Timeout, helloTimeout)
	}
	return s.setup.Timeout
}

func (s *session) openEnd() (hello, error) {
	s.setup.Local = s.conns[0].local()
	end, err := s.open(s.ctx, s.setup)
	if err != nil {
		return hello{}, err
	}
	s.end = end
	return hello{UCX: ucp.Version(), Address: end.Address()}, nil
}

func (s *session) connect(addresses ...[]byte) error {
	if err := s.end.Connect(addresses); err != nil {
		return fmt.Errorf("reach the peer with transport %s: %w", s.setup.Transport, err)
	}
	return nil
}

// run plays this end's part in a pass.
func (s *session) run(p Pass, m *Meter) (Tally, error) {
	timeout := s.timeout()
	watchdog := time.AfterFunc(timeout, func() { s.abort(silence(timeout)) })
	tally, err := s.end.Run(p, m)
	watchdog.Stop()
	s.hasRun = true
	tally.Allocs, tally.CPU = m.allocs, m.cpu
	if err != nil {
		select {
		case <-s.ctx.Done():
			err = context.Cause(s.ctx)
		case <-time.After(explanationWait):
		}
	}
	return tally, err
}

// close ends a session that ended with err. The others hear of that before
// their data path breaks.
func (s *session) close(err error) {
	if err != nil {
		s.fail(err)
	}
	if s.end != nil {
		_ = s.end.Close() // whoever closes second finds its endpoint reset, which is no fault
	}
	runtime.GC() // now, and not in the next contender's pass
}
