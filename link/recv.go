package link

import (
	"context"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/line"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// inbox is a peer's messages and calls for Recv, and all else of it that the node's lock guards.
type inbox struct {
	queue   queue
	calls   uint64 // returned by Recv so far, which gives the next its id
	account flow.Account
	gone    bool // the peer has ended

	ready, holding, backlog line.Spot[Peer] // in the node's lines
}

// Recv returns the next message or call from any peer, which the caller must
// Release. A Recv that ends with its context has consumed nothing. A peer's
// failure is not Recv's: see Peer.Done.
func (n *Node) Recv(ctx context.Context) (Message, error) {
	for {
		if err := ctx.Err(); err != nil {
			return Message{}, err
		}
		n.group.Lock()
		for n.ready.Empty() || n.stage >= drained {
			if err := n.awaitAny(ctx); err != nil {
				n.group.Unlock()
				return Message{}, err
			}
		}
		m, freed := n.take(n.ready.First())
		n.unlockAfterTake(m.from, freed)
		if m.place.role != roleRefused {
			return m, nil
		}
		m.refuse()
	}
}

// awaitAny needs the node's lock, and drops it meanwhile. It first clears what could keep
// the next message away: frames of ours that are held back, or a budget that is full.
func (n *Node) awaitAny(ctx context.Context) (err error) {
	if err = n.unusable(); err != nil {
		return err
	}
	n.receivers++
	switch {
	case !n.holding.Empty():
		p := n.holding.First()
		n.holding.Remove(&p.inbox.holding)
		n.group.Unlock()
		mu := p.lock()
		p.holding, p.out.held = false, false
		p.conn.carrier.Flush()
		mu.Unlock()
		n.group.Lock()
	case n.canGrant():
		n.group.Unlock()
		n.grantAll()
		n.group.Lock()
	default:
		err = n.group.Await(ctx)
	}
	n.receivers--
	return err
}

// noteHolding needs the peer's lock.
func (n *Node) noteHolding(p *Peer) {
	n.group.Lock()
	defer n.group.Unlock()
	p.holding = true
	if !p.inbox.gone {
		n.holding.Push(&p.inbox.holding, p)
	}
}

// Recv is Node.Recv for this peer alone. After the last message of a peer that has
// ended, it gives the peer's Err. Read that far, after Close too: until then its
// messages keep their memory. Each message goes to whichever Recv takes it first.
//
// Peers that nobody reads cannot hold this one back, even if they have filled MaxBytes.
func (p *Peer) Recv(ctx context.Context) (Message, error) {
	for n := p.node; ; {
		if err := ctx.Err(); err != nil {
			return Message{}, err
		}
		mu := p.lock()
		n.group.Lock()
		err := n.unusable()
		if err != nil || p.inbox.queue.empty() {
			n.group.Unlock()
			if err == nil {
				err = p.awaitMessage(ctx, inboxRoute, &p.arrived)
			}
			mu.Unlock()
			if err != nil {
				return Message{}, err
			}
			continue
		}
		m, freed := n.take(p)
		if !p.inbox.queue.empty() {
			p.arrived.WakeOne()
		}
		mu.Unlock()
		n.unlockAfterTake(p, freed)
		if m.place.role != roleRefused {
			return m, nil
		}
		m.refuse()
	}
}

// awaitMessage is awaitAny for the reader of one queue. It needs the peer's lock alone.
func (p *Peer) awaitMessage(ctx context.Context, route wire.Header, list *wait.List) error {
	if c := p.conn.carrier; c != nil {
		c.Flush()
	}
	p.arrivals.hurry(route)
	return p.conn.await(ctx, list)
}

// take returns a ready peer's next message, and sends that peer to the back. It
// reports whether that has freed any room.
func (n *Node) take(p *Peer) (m Message, freed bool) {
	in := &p.inbox
	m, charge := in.queue.take(p)
	if freed = charge != (flow.Charge{}); freed {
		in.account.Free(charge)
	}
	n.taken++
	switch {
	case !m.IsCall():
		n.messages--
	case n.stage == open:
		m.label.call = uint32(in.calls)
		in.calls++
	default:
		m.place.role = roleRefused
	}
	switch {
	case in.queue.empty():
		n.ready.Remove(&in.ready)
		n.pruneBacklog(p)
	case !in.ready.IsLast():
		n.ready.Remove(&in.ready)
		n.ready.Push(&in.ready, p)
	}
	return m, freed
}

// unlockAfterTake passes on the room that taking a message of p's has made.
func (n *Node) unlockAfterTake(p *Peer, freed bool) {
	if !n.ready.Empty() {
		n.group.WakeOne()
	}
	if n.stage != open {
		n.draining.WakeAll()
	}
	owes, canGrant := freed && p.inbox.account.Owes(), freed && n.canGrant()
	n.group.Unlock()
	if owes {
		mu := p.lock()
		p.sendCredit()
		mu.Unlock()
	}
	if canGrant {
		n.grantAll()
	}
}

// refuse drops a call that came too late for Shutdown.
func (m Message) refuse() {
	m.from.drop(func(d *Drops) { d.Refused++ })
	m.Release()
}

// dropInboxes runs when every peer has ended. It takes the lock.
func (n *Node) dropInboxes() {
	n.group.Lock()
	defer n.group.Unlock()
	for !n.ready.Empty() {
		m, _ := n.take(n.ready.First())
		cause := func(d *Drops) { d.Unreceived++ }
		if n.graceful && m.place.role == roleRefused {
			cause = func(d *Drops) { d.Refused++ }
		}
		n.group.Unlock()
		m.from.drop(cause)
		m.Release()
		n.group.Lock()
	}
}
