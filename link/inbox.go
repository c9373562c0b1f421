package link

import "context"

// Each peer has a queue of the frames that have messages for Recv. The node has a
// list of the peers whose queues are not empty, and takes from them in turn.

type queue struct {
	first, last *frame
	offset      int    // of the first frame's next record
	calls       uint32 // returned by Recv so far
	owed        int    // window that Recv has freed, and that is not yet credited
	nextReady   *Peer
}

type readyList struct{ first, last *Peer }

func (r *readyList) push(p *Peer) {
	p.queue.nextReady = nil
	if r.first == nil {
		r.first = p
	} else {
		r.last.queue.nextReady = p
	}
	r.last = p
}

// enqueue hands a frame from the lane to the node.
func (p *Peer) enqueue(f *frame) {
	n, q := p.node, &p.queue
	f.next = nil
	n.group.Lock()
	if len(f.data) > smallMax {
		f.held = p.ask.take()
		n.unreceived += f.held
	} else {
		f.held = cost(len(f.data))
		n.windowed += f.held
		n.notePeak()
	}
	if q.first == nil {
		q.first = f
		n.ready.push(p)
	} else {
		q.last.next = f
	}
	q.last = f
	n.group.Brought(p.lane.worker)
	n.group.Unlock()
}

// Recv returns the next message or call from any peer, which the caller must
// Release. A Recv that ends with its context has consumed nothing. A peer's
// failure is not Recv's: see Peer.Done.
func (n *Node) Recv(ctx context.Context) (Message, error) {
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	n.group.Lock()
	for n.ready.first == nil || n.closed {
		err := errNodeClosed
		if n.life == nil {
			err = errZeroNode
		} else if !n.closed {
			err = n.group.Await(ctx)
		}
		if err != nil {
			n.group.Unlock()
			return Message{}, err
		}
	}
	m := n.take()
	if n.ready.first != nil {
		n.group.WakeOne()
	}
	credit, grantDue := m.from.takeCredit(), n.incoming.canGrant()
	n.group.Unlock()
	if credit > 0 {
		mu := m.from.lock()
		m.from.sendCredit(credit)
		mu.Unlock()
	}
	if grantDue {
		n.grantAll(&n.incoming)
	}
	return m, nil
}

// take returns the first ready peer's next message, and sends that peer to the back.
func (n *Node) take() Message {
	n.received++
	p := n.ready.first
	q := &p.queue
	f := q.first
	m := Message{f: f, from: p, label: label{tag: f.value}, place: place{gen: f.gen, offset: uint16(q.offset)}}
	k := f.kind
	if k == kindPack {
		var size int
		k, m.label.tag, size = firstRecord(f.data[q.offset:])
		q.offset += recordSize(size)
	}
	if k == kindCall {
		m.place.isCall, m.label.call = true, q.calls
		q.calls++
	}
	if f.kind != kindPack || q.offset == len(f.data) {
		p.dequeue()
	}
	if q.first == nil || q.nextReady != nil {
		n.ready.first = q.nextReady
		if q.first != nil {
			n.ready.push(p)
		}
	}
	return m
}

// dequeue frees what the first frame holds of the window or the budget.
func (p *Peer) dequeue() {
	n, q := p.node, &p.queue
	f := q.first
	q.first, q.offset = f.next, 0
	if len(f.data) > smallMax {
		n.incoming.used -= f.held
		n.unreceived -= f.held
	} else {
		n.windowed -= f.held
		q.owed += f.held
	}
}

// takeCredit returns window a quarter at a time. A sender that is short of credit
// has three quarters out, so it never waits for the remainder.
func (p *Peer) takeCredit() (credit int) {
	if p.queue.owed >= creditStep {
		credit, p.queue.owed = p.queue.owed, 0
	}
	return credit
}

// dropInbox runs when every peer has ended.
func (n *Node) dropInbox() {
	n.group.Lock()
	defer n.group.Unlock()
	for n.ready.first != nil {
		m := n.take()
		n.stats.Dropped++
		n.group.Unlock()
		m.Release()
		n.group.Lock()
	}
}
