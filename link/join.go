package link

import (
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// These steps of a handshake take room, a lane and an endpoint.

// beginJoining counts the other handshakes too, which have yet to take their room.
// If only they are in the way, it waits for them.
func (n *Node) beginJoining(ctx context.Context) error {
	for {
		n.group.Lock()
		n.joining++
		joining := n.joining
		n.group.Unlock()
		if engine.RoomForConnections(joining) == nil {
			return nil
		}
		n.endJoining()
		if err := engine.RoomForConnections(1); err != nil {
			return fmt.Errorf("link: no room for another connection: %w", err)
		}
		pause(ctx, firstBackOff)
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

func (n *Node) endJoining() {
	n.group.Lock()
	defer n.group.Unlock()
	n.joining--
}

// join gives the peer a lane, and puts what it needs to send there in answer.
func (p *Peer) join(via route, theirs note, answer *note) error {
	n := p.node
	l, number, err := n.enterLane(via, theirs.Address)
	if err != nil {
		return err
	}
	defer p.lock().Unlock()
	if p.ended() {
		n.spawn(l.leave)
		return p.cause
	}
	mu := l.worker.Mutex()
	mu.Lock()
	defer mu.Unlock()
	p.guard.Store(mu)
	p.name, p.maxSize, p.lane, p.number = theirs.Name, theirs.MaxSize, l, number
	p.knowsCalls, p.knowsRegions = theirs.Calls, theirs.Regions
	l.peers[number] = p
	answer.Number, answer.Address = number, l.worker.Address()
	return nil
}

func (p *Peer) connect(theirs note) error {
	if theirs.Number > maxPeer {
		return violation("a peer number out of range")
	}
	ring, err := p.lane.context.NewBuffer(ringSize)
	if err != nil {
		return err
	}
	// The goodbye confirms delivery, so the endpoint need not linger.
	ep, err := p.lane.worker.Connect(theirs.Address, engine.EndpointConfig{DetectFailure: true, Linger: -1, OnWait: p.watch})
	if err != nil {
		return errors.Join(err, ring.Close())
	}
	mu := p.lock()
	if p.ended() {
		mu.Unlock()
		return errors.Join(p.Err(), ep.Close(), ring.Close())
	}
	defer mu.Unlock()
	p.phase, p.cause = wired, nil
	p.ep, p.out.number, p.out.credit = ep, theirs.Number, window
	p.out.ring, p.out.pack = ring, ring.Bytes()[:0:packSize]
	return nil
}

// awaitWireUp makes sure that a Connected peer has all the room that it needs.
func (p *Peer) awaitWireUp(ctx context.Context) error {
	if err := p.ep.AwaitAnswer(ctx); err != nil {
		return fmt.Errorf("link: the socket works, but UCX has no answer: check Config.UCX.Devices and any firewall: %w", err)
	}
	return nil
}
