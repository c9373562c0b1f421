package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// goodbye is the clean end of a connection. Each side stops sending and says so, in a
// frame that follows all its others. Once it has heard the same, it has everything, and
// its carrier tells the other side that.
type goodbye struct {
	heard   bool
	limit   time.Duration // the shortest time that any caller has allowed it
	timer   *time.Timer   // nil until it has begun
	changed wait.List
}

// noLimit is for a goodbye that a Shutdown will cut short if need be.
const noLimit time.Duration = math.MaxInt64

func (g *goodbye) stopTimer() {
	if g.timer != nil {
		g.timer.Stop()
	}
}

// Close delivers what was sent, in both directions, and ends the connection.
// The other side then sees io.EOF. Close fails if that takes longer than Linger
// or the peer dies meanwhile. Later calls wait for the first and return nil.
func (p *Peer) Close() error {
	mu := p.lock()
	first := p.leave(errPeerClosed, p.node.cfg.Linger)
	mu.Unlock()
	<-p.Done()
	if !first {
		return nil
	}
	return closeResult(p)
}

func closeResult(p *Peer) error {
	if p.State() == Failed {
		return fmt.Errorf("link: close: what was sent to %q may not have arrived: %w", p.Name(), p.Err())
	}
	return nil
}

// hearGoodbye leaves the limit to a peer that is shutting down. It may be waiting for
// messages of ours that are slow to reach it.
func (p *Peer) hearGoodbye() {
	p.goodbye.heard = true
	limit := p.node.cfg.Linger
	if p.out.calls.ShuttingDown() {
		limit = noLimit
	}
	if p.conn.phase == connected {
		p.leave(io.EOF, limit)
	}
}

// leave starts the goodbye, and reports whether this call did. The shortest limit counts.
func (p *Peer) leave(cause error, limit time.Duration) bool {
	if p.conn.phase < connected {
		p.end(closed, cause)
	}
	if g := &p.goodbye; !p.conn.ended() && (g.timer == nil || limit < g.limit) {
		g.stopTimer()
		g.limit = limit
		g.timer = time.AfterFunc(limit, func() {
			defer p.lock().Unlock()
			p.end(failed, fmt.Errorf("link: the peer did not confirm the close within %v, which follows from Linger: %w", limit, context.DeadlineExceeded))
		})
	}
	if p.conn.phase != connected {
		return false
	}
	p.conn.phase, p.conn.cause = leaving, cause
	p.interrupt()
	p.node.spawn(func() {
		defer p.lock().Unlock()
		if err := p.sayGoodbye(); err != nil {
			p.end(failed, err)
		}
		p.end(closed, cause)
	})
	return true
}

func (p *Peer) sayGoodbye() error {
	until := func(ok func() bool) (err error) {
		for err == nil && (p.conn.ended() || !ok()) {
			err = p.conn.await(p.life, &p.goodbye.changed)
		}
		return err
	}
	if err := until(func() bool { return p.requests.Answers() == 0 && p.mover.Idle() }); err != nil {
		return err
	}
	p.refuseCalls()
	p.out.signal(wire.Goodbye.With(0))
	if err := until(func() bool { return p.goodbye.heard }); err != nil {
		return err
	}
	return p.conn.carrier.Finish(p.life)
}

// afterFailure waits for the goodbye if that is what err comes from, so that Err
// agrees with the result.
func (p *Peer) afterFailure(ctx context.Context, err error) error {
	if p.conn.phase != leaving || !errors.Is(err, p.conn.cause) {
		return err
	}
	for err = nil; err == nil; {
		err = p.conn.await(ctx, &p.goodbye.changed)
	}
	return err
}
