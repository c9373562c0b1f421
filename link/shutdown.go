package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Close closes the listeners and all peers at once, as Peer.Close does, and
// wakes every Recv with ucp.ErrClosed. Messages that Recv has returned stay
// valid, regions are closed, and the ports are free. Later calls wait for the
// first and return nil.
func (n *Node) Close() (err error) {
	if n.life == nil {
		return errZeroNode
	}
	n.once.Do(func() {
		n.advance(shut)
		leaving := n.leavePeers(n.cfg.Linger)
		n.kill()
		n.running.Wait()
		n.dropInboxes()
		err = errors.Join(closeResults(leaving), n.local.Close(), n.regions.Close())
		if dropped := n.Stats().Drops.Unreceived; dropped > 0 {
			n.cfg.Logger.Warn("link: closed with messages unreceived", slog.Uint64("count", dropped))
		}
	})
	return err
}

// Shutdown ends the node without failing the work that it has begun. It stops
// listening and tells the peers. Calls that Recv or Handle has taken are waited for,
// until they are answered or given up. Every other fails with ErrNotProcessed, on
// which a Client goes elsewhere. Then it says goodbye to the peers, lets the program
// receive the plain messages that they have sent, waits for the handlers, and closes.
//
// Each peer has until ctx's deadline to confirm the goodbye, or ten times Linger if
// there is none. If ctx ends first, Shutdown is Close, and gives ctx's error. It also
// fails if messages are left that nothing has come for within Linger. A handler that
// calls it waits for itself, so it must do so on another goroutine.
func (n *Node) Shutdown(ctx context.Context) error {
	if n.life == nil {
		return errZeroNode
	}
	n.group.Lock()
	n.graceful = n.graceful || n.stage == open
	n.group.Unlock()
	n.advance(refusing)
	n.stopListening()
	err := n.drain(ctx)
	if err != nil {
		err = fmt.Errorf("link: shutdown: %w", err)
	}
	return errors.Join(err, n.Close())
}

func (n *Node) advance(to stage) {
	n.group.Lock()
	defer n.group.Unlock()
	n.stage = max(n.stage, to)
	n.group.WakeAll()
	n.acceptors.WakeAll()
	n.draining.WakeAll()
}

// leavePeers returns those whose goodbye it has started.
func (n *Node) leavePeers(limit time.Duration) (leaving []*Peer) {
	for _, p := range n.Peers() {
		mu := p.lock()
		if p.leave(errNodeClosed, limit) {
			leaving = append(leaving, p)
		}
		mu.Unlock()
	}
	return leaving
}

func closeResults(peers []*Peer) (err error) {
	for _, p := range peers {
		err = errors.Join(err, closeResult(p))
	}
	return err
}

func (n *Node) drain(ctx context.Context) error {
	peers := n.Peers()
	for _, p := range peers {
		mu := p.lock()
		p.refuseCalls()
		mu.Unlock()
	}
	for _, p := range peers {
		if err := awaitAnswers(ctx, p); err != nil {
			return err
		}
	}
	peers = n.Peers() // with those whose goodbye has begun already, and none that is dialled later
	leaving := n.leavePeers(n.goodbyeLimit(ctx))
	for _, p := range append(peers, leaving...) {
		select {
		case <-p.Done():
		case <-ctx.Done():
			return fmt.Errorf("%q has not confirmed the goodbye: %w", p.Name(), ctx.Err())
		}
	}
	err := errors.Join(closeResults(leaving), n.awaitReceivers(ctx))
	n.advance(drained)
	return errors.Join(err, n.awaitHandlers(ctx))
}

// goodbyeLimit keeps a stopped peer from holding up a Shutdown for good. By the goodbye,
// a few MiB at most are still on their way.
func (n *Node) goodbyeLimit(ctx context.Context) time.Duration {
	const lingers = 10
	if _, limited := ctx.Deadline(); limited {
		return noLimit
	}
	return lingers * min(n.cfg.Linger, noLimit/lingers)
}

// refuseCalls tells the peer how many of its calls the program gets in all, once the
// node has begun to close. It needs the peer's lock.
func (p *Peer) refuseCalls() {
	n, kind := p.node, wire.Refuse
	n.group.Lock()
	closing, graceful, seen := n.stage != open, n.graceful, p.inbox.calls
	n.group.Unlock()
	if !closing || p.refusing || p.conn.carrier == nil {
		return
	}
	if graceful {
		kind = wire.Shutdown
	}
	p.refusing = true
	p.requests.Refuse(seen)
	p.out.signal(kind.With(0), seen)
}

func awaitAnswers(ctx context.Context, p *Peer) error {
	defer p.lock().Unlock()
	for p.requests.Awaited() > 0 {
		if err := p.conn.await(ctx, &p.requests.Changed); err != nil && !p.conn.ended() {
			return err
		}
	}
	return nil
}

func (n *Node) awaitReceivers(ctx context.Context) error {
	n.group.Lock()
	defer n.group.Unlock()
	for n.messages > 0 && n.stage < drained {
		turn, cancel := context.WithTimeout(ctx, n.cfg.Linger)
		idle := n.group.Sleep(turn, &n.draining) != nil
		cancel()
		switch {
		case idle && ctx.Err() != nil:
			return ctx.Err()
		case idle && n.handles == 0:
			return fmt.Errorf("%d messages are dropped, since no Recv came for them within the Linger of %v: "+
				"go on receiving until Shutdown has returned", n.messages, n.cfg.Linger)
		}
	}
	return nil
}

func (n *Node) awaitHandlers(ctx context.Context) (err error) {
	n.group.Lock()
	defer n.group.Unlock()
	for n.handles > 0 && n.stage < shut && err == nil {
		err = n.group.Sleep(ctx, &n.draining)
	}
	return err
}
