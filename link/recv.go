package link

import (
	"context"

	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/flow"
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
		m := n.takeAndUnlock(n.ready.First())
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
		p.out.held = false
		p.conn.carrier.Flush()
		mu.Unlock()
		n.group.Lock()
	case n.budget.HasLine() && n.canGrant():
		n.group.Unlock()
		n.grantAll()
		n.group.Lock()
	default:
		err = n.group.Await(ctx)
	}
	n.receivers--
	return err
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
		if p.inbox.queue.count > 1 {
			p.arrived.WakeOne()
		}
		mu.Unlock()
		m := n.takeAndUnlock(p)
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
	p.arrivals.trySpare(route)
	return p.conn.await(ctx, list)
}

// takeAndUnlock returns a ready peer's next message, and sends that peer to the back of the line.
func (n *Node) takeAndUnlock(p *Peer) Message {
	in := &p.inbox
	h, block, at, spent := in.queue.take()
	r, id := roleMessage, uint32(0)
	if h.Kind().IsCall() {
		r, id = n.takeCall(in, h.Kind())
	} else {
		n.messages--
	}
	n.taken++
	if !in.ready.IsLast() {
		n.ready.Remove(&in.ready)
		n.ready.Push(&in.ready, p)
	}
	if n.stage != open {
		n.draining.WakeAll()
	}
	if spent {
		n.popAndUnlock(p)
	} else {
		n.group.WakeOne()
		n.group.Unlock()
	}
	m := messageIn(block, at, p, r)
	m.label = label{tag: h.Value(), call: id}
	return m
}

func (n *Node) takeCall(in *inbox, k wire.Kind) (r role, id uint32) {
	if n.stage != open {
		return roleRefused, 0
	}
	in.calls++
	if k == wire.StreamCall {
		return roleStreamCall, uint32(in.calls - 1)
	}
	return roleCall, uint32(in.calls - 1)
}

// popAndUnlock passes on the room that the last message of a run has made.
func (n *Node) popAndUnlock(p *Peer) {
	in := &p.inbox
	in.account.Free(in.queue.pop())
	if in.queue.empty() {
		n.ready.Remove(&in.ready)
		n.pruneBacklog(p)
	}
	if !n.ready.Empty() {
		n.group.WakeOne()
	}
	owes, canGrant := in.account.Owes(), n.budget.HasLine() && n.canGrant()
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
		graceful := n.graceful
		m := n.takeAndUnlock(n.ready.First())
		cause := func(d *Drops) { d.Unreceived++ }
		if graceful && m.place.role == roleRefused {
			cause = func(d *Drops) { d.Refused++ }
		}
		m.from.drop(cause)
		m.Release()
		n.group.Lock()
	}
}
