package link

import (
	"context"
	"log/slog"
	"net"
	"strings"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/setup"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// These are the beginning and the end of a peer. goodbye.go has the clean way to the end.

// within gives a context that ends with the peer too.
func (p *Peer) within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (p *Peer) beginHandshake(socket net.Conn) {
	local, remote := socket.LocalAddr(), socket.RemoteAddr()
	defer p.lock().Unlock()
	if !p.conn.ended() {
		p.conn.phase, p.socket, p.local, p.remote = handshaking, socket, local, remote
	}
}

// endHandshake takes the handshake's result, and gives nil if the peer is now connected.
func (p *Peer) endHandshake(agreed setup.Agreed, err error) error {
	mu := p.lock()
	switch {
	case err != nil:
		p.end(failed, err)
		mu.Unlock()
		return err
	case p.conn.ended():
		mu.Unlock()
		setup.Abandon(agreed.Carrier, nil)
		return p.Err()
	}
	p.start(agreed)
	mu.Unlock()
	if agreed.Failures != nil {
		p.log(slog.LevelWarn, "link: route failed", slog.Any("cause", agreed.Failures))
	}
	p.log(slog.LevelInfo, "link: connected", slog.String("transports", strings.Join(p.Transports(), ",")), slog.String("why", agreed.Why))
	return nil
}

// start makes the carrier's lock the peer's. Its caller holds the lock that the peer had until now.
func (p *Peer) start(agreed setup.Agreed) {
	n, c := p.node, agreed.Carrier
	c.Mutex().Lock()
	defer c.Mutex().Unlock()
	p.guard.Store(c.Mutex())
	n.running.Add(1) // until the carrier has been closed
	p.conn = connection{phase: connected, carrier: c}
	p.route = agreed.Route
	p.name, p.out.name, p.out.maxSize = agreed.Name, agreed.Name, agreed.MaxSize
	p.mover.Start(c, &n.regions, agreed.Name)
	for _, b := range p.mailboxes {
		b.announce()
	}
	p.refuseCalls()
	if p.dialed == "" {
		n.group.Lock()
		n.backlog.Push(&p.inbox.backlog, p)
		n.acceptors.WakeAll()
		n.group.Unlock()
	}
	c.Start(carrier.Sink{
		Pack: p.hearPack,
		Chunk: func(id wire.ChunkID, size int, discarded bool) error {
			defer p.moved()
			return p.mover.Arrived(id, size, discarded)
		},
		Drained: func() {
			p.moved()
			p.out.drained.WakeAll()
		},
		Fail: func(cause error) { p.end(failed, cause) },
	})
}

// interrupt shows a new cause to the peer's senders, handlers and transfers.
func (p *Peer) interrupt() {
	p.spent.Store(true)
	p.out.wakeAll()
	p.requests.Abandon()
	p.mover.Leave(p.conn.cause)
}

// end is the one way in which a peer ends. Only its first call counts.
func (p *Peer) end(last phase, cause error) {
	if p.conn.ended() {
		return
	}
	n, c := p.node, p.conn.carrier
	p.conn.phase, p.conn.cause = last, cause
	if c != nil {
		c.Stop()
	}
	p.interrupt()
	p.arrivals.discardAll()
	p.mover.End(cause)
	p.watchdog.timer.Stop()
	p.goodbye.stopTimer()
	p.goodbye.changed.WakeAll()
	p.arrived.WakeAll()
	for _, b := range p.mailboxes {
		b.arrived.WakeAll()
	}
	for call := range p.out.calls.All() {
		call.Of.waiter.WakeAll()
	}
	n.forget(p, last)
	n.spawn(func() { logEnd(p) })
	if c != nil {
		go n.closeCarrier(c, last, cause)
	}
	p.kill()
}

// forget leaves nothing of an ended peer but the messages in its inbox.
func (n *Node) forget(p *Peer, last phase) {
	n.group.Lock()
	delete(n.peers, p)
	n.holding.Remove(&p.inbox.holding)
	p.inbox.gone = true
	p.inbox.account.Close()
	n.pruneBacklog(p)
	if last == failed {
		n.stats.FailedPeers++
	}
	n.unlockAndGrant()
}

func (n *Node) closeCarrier(c carrier.Carrier, last phase, cause error) {
	defer n.running.Done()
	if last == closed {
		cause = nil
	}
	c.Close(cause)
}
