package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
)

// Close closes the listeners and all peers at once, as Peer.Close does, and
// wakes every Recv with ucp.ErrClosed. Messages that Recv has returned stay
// valid, and regions are closed. Later calls wait for the first and return nil.
func (n *Node) Close() (err error) {
	if n.life == nil {
		return errZeroNode
	}
	n.once.Do(func() {
		n.advance(shut)
		leaving := n.leavePeers()
		n.kill()
		n.running.Wait()
		n.dropInbox()
		err = errors.Join(closeResults(leaving), n.routes.close(), n.closeRegions())
		n.buffers.Close()
		if dropped := n.Stats().Dropped; dropped > 0 {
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
// If ctx ends first, Shutdown is Close, and gives ctx's error. It also fails if
// messages are left that nothing has come for within Linger. A handler that calls
// it waits for itself, so it must do so on another goroutine.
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
func (n *Node) leavePeers() (leaving []*Peer) {
	for _, p := range n.Peers() {
		mu := p.lock()
		if p.leave(errNodeClosed) {
			leaving = append(leaving, p)
		}
		mu.Unlock()
	}
	return leaving
}

func closeResults(peers []*Peer) (err error) {
	for _, p := range peers {
		err = errors.Join(err, p.closeResult())
	}
	return err
}

func (n *Node) drain(ctx context.Context) error {
	peers := n.Peers()
	for _, p := range peers {
		p.warnOfShutdown()
	}
	for _, p := range peers {
		if err := p.awaitAnswers(ctx); err != nil {
			return err
		}
	}
	peers = n.Peers() // with those whose goodbye has begun already, and none that is dialled later
	leaving := n.leavePeers()
	for _, p := range append(peers, leaving...) {
		<-p.Done() // within Linger, as Close would wait too
	}
	err := errors.Join(closeResults(leaving), n.awaitReceivers(ctx))
	n.advance(drained)
	return errors.Join(err, n.awaitHandlers(ctx))
}

// closingNote says how many calls the program gets in all, once that is settled.
func (p *Peer) closingNote(t noteType) note {
	n := p.node
	n.group.Lock()
	defer n.group.Unlock()
	if n.stage == open {
		return note{Type: t}
	}
	seen := p.queue.calls
	return note{Type: t, Seen: &seen, Shutdown: n.graceful}
}

// warnOfShutdown does nothing unless there is one. It needs no lock.
func (p *Peer) warnOfShutdown() {
	warning := p.closingNote(noteShutdown)
	if !warning.Shutdown {
		return
	}
	p.noteMu.Lock() // so the warning comes before any goodbye
	defer p.noteMu.Unlock()
	mu := p.lock()
	p.requests.refuse(*warning.Seen)
	due := p.phase == connected && p.knowsCalls && !p.parting.warned
	mu.Unlock()
	if due {
		p.parting.warned = true
		_ = writeNote(p.conn, warning) // readNotes finds a broken socket
	}
}

func (p *Peer) awaitAnswers(ctx context.Context) error {
	defer p.lock().Unlock()
	for p.requests.awaited > 0 && p.cause == nil {
		if err := p.await(ctx, &p.requests.changed); err != nil {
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
