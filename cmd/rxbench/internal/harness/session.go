package harness

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/ucxrx/ucxrx/ucp"
)

const (
	watchEvery = 250 * time.Millisecond
	// A failing peer breaks the data path too. This is how long its own
	// account, which says more, may take to arrive.
	explanationWait = 250 * time.Millisecond
)

var errOutOfTurn = errors.New("the peer sent a control message out of turn")

// session is the life of one End, at the leader or at a peer.
type session struct {
	*Crew
	setup   Setup
	end     End
	release context.CancelFunc
	hasRun  bool                   // a pass
	onTick  func(iterations int64) // if set, called from another goroutine during long passes
}

// timeout is how long another end may be silent. Until the first pass is over, that end is still
// starting and connecting, which a short setting is not meant to judge.
func (s *session) timeout() time.Duration {
	if !s.hasRun {
		return max(s.setup.Timeout, helloTimeout)
	}
	return s.setup.Timeout
}

func (s *session) openEnd() (identity, error) {
	var ctx context.Context
	ctx, s.release = context.WithCancel(s.ctx)
	s.setup.Local = s.conns[0].local()
	end, err := s.open(ctx, s.setup)
	if err != nil {
		return identity{}, err
	}
	s.end = end
	return identity{UCX: ucp.Version(), Address: end.Address()}, nil
}

func (s *session) connect(addresses ...[]byte) error {
	if err := s.end.Connect(addresses); err != nil {
		return fmt.Errorf("reach the peer with transport %s: %w", s.setup.Transport, err)
	}
	return nil
}

// run plays this end's part in a pass.
func (s *session) run(p Pass, m *Meter) (Tally, error) {
	started, over, gone := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		s.watch(m, started, over)
	}()
	<-started // or its start would compete with the first samples
	tally, err := s.end.Run(p, m)
	close(over)
	<-gone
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

// watch aborts a pass whose meter stands still for the timeout.
func (s *session) watch(m *Meter, started chan<- struct{}, over <-chan struct{}) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	close(started)
	var last int64
	for still := time.Duration(0); still < s.timeout(); {
		select {
		case <-over:
			return
		case <-ticker.C:
		}
		still += watchEvery
		if now := m.Progress(); now != last {
			last, still = now, 0
		}
		if s.onTick != nil {
			s.onTick(last)
		}
	}
	s.abort(fmt.Errorf("no message from the peer for %v; if the link is only slow, raise --timeout", s.timeout()))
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
	if s.release != nil {
		s.release()
	}
	runtime.GC() // now, and not in the next contender's pass
}
