package link

import "context"

// Recv returns the next message or call from any peer, which the caller must
// Release. A Recv that ends with its context has consumed nothing. A peer's
// failure is not Recv's: see Peer.Done.
func (n *Node) Recv(ctx context.Context) (Message, error) {
	for {
		if err := ctx.Err(); err != nil {
			return Message{}, err
		}
		n.group.Lock()
		for n.ready.first == nil || n.stage >= drained {
			err := n.unusable()
			if err == nil {
				err = n.group.Await(ctx)
			}
			if err != nil {
				n.group.Unlock()
				return Message{}, err
			}
		}
		m := n.take(n.ready.first.of)
		n.unlockAfterTake(m.from)
		if m.place.role != roleRefused {
			return m, nil
		}
		m.refuse()
	}
}

// Recv is Node.Recv for this peer alone. After the last message of a peer that has
// ended, it gives the peer's Err. Read that far, after Close too: until then its
// messages keep their memory. Each message goes to whichever Recv takes it first.
//
// Peers that nobody reads cannot hold this one back, even if they have filled MaxBytes.
func (p *Peer) Recv(ctx context.Context) (Message, error) {
	for {
		if err := ctx.Err(); err != nil {
			return Message{}, err
		}
		mu := p.lock()
		err := p.awaitMessage(ctx)
		mu.Unlock()
		if err != nil {
			return Message{}, err
		}
		m := p.node.take(p)
		p.node.unlockAfterTake(p)
		if m.place.role != roleRefused {
			return m, nil
		}
		m.refuse()
	}
}

// awaitMessage returns with the node's lock too, unless it fails.
func (p *Peer) awaitMessage(ctx context.Context) error {
	n := p.node
	for {
		n.group.Lock()
		err := n.unusable()
		if err == nil && p.queue.first != nil {
			if p.queue.first.next != nil || p.queue.first.has.count > 1 {
				p.in.arrival.WakeOne()
			}
			return nil
		}
		n.group.Unlock()
		switch {
		case err != nil:
			return err
		case p.phase < wired:
			return p.cause
		}
		p.in.readers++
		p.hurryAsk()
		err = p.await(ctx, &p.in.arrival)
		p.in.readers--
		if err != nil {
			return err
		}
	}
}

// unlockAfterTake passes on the room that taking a message of p's has made.
func (n *Node) unlockAfterTake(p *Peer) {
	if n.ready.first != nil {
		n.group.WakeOne()
	}
	if n.stage != open {
		n.draining.WakeAll()
	}
	credit, grantDue := p.takeCredit(), n.incoming.canGrant()
	n.group.Unlock()
	if credit > 0 {
		mu := p.lock()
		p.sendCredit(credit)
		mu.Unlock()
	}
	if grantDue {
		n.grantAll(&n.incoming)
	}
}

// refuse drops a call that came too late for Shutdown.
func (m Message) refuse() {
	m.from.drop(func(d *Drops) { d.Refused++ })
	m.Release()
}
