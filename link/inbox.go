package link

// Each peer has a queue of the frames that have messages for Recv. The node has a
// line of the peers whose queues are not empty, and takes from them in turn.
// The node's lock guards both.

// frameList is frames in order, of which the first may be partly taken.
type frameList struct {
	first, last *frame
	offset      int // of the first frame's next record
}

func (l *frameList) push(f *frame) {
	f.next = nil
	if l.first == nil {
		l.first = f
	} else {
		l.last.next = f
	}
	l.last = f
}

func (l *frameList) pop() *frame {
	f := l.first
	l.first, l.offset = f.next, 0
	return f
}

type queue struct {
	frameList
	calls uint64 // returned by Recv so far
	owed  int    // window that Recv has freed, and that is not yet credited

	ready spot[Peer] // in the node's line
}

// enqueue hands a frame from the lane to the node. It needs the peer's lock alone.
func (p *Peer) enqueue(f *frame) {
	n, q, large := p.node, &p.queue, len(f.data) > smallMax
	p.in.arrival.WakeOne()
	n.group.Lock()
	if large {
		f.held = p.ask.moveTo(&n.incoming)
	} else {
		f.held = cost(len(f.data))
		n.windowed += f.held
		n.notePeak()
	}
	n.messages += f.has.count - f.has.calls
	if q.first == nil {
		n.ready.push(&q.ready, p)
	}
	q.push(f)
	n.group.Brought(p.lane.worker.Member())
	if large {
		n.unlockAndGrant(p.ask.budget)
	} else {
		n.group.Unlock()
	}
}

// take returns a ready peer's next message, and sends that peer to the back.
func (n *Node) take(p *Peer) Message {
	n.received++
	q := &p.queue
	f := q.first
	m := Message{f: f, from: p, label: label{tag: f.value}, place: place{gen: f.gen}}
	k := f.kind
	if k == kindPack {
		var size int
		k, m.label.tag, size = firstRecord(f.data[q.offset:])
		if k == recordTimeout { // which was noted when it arrived
			q.offset += recordHeader
			k, m.label.tag, size = firstRecord(f.data[q.offset:])
		}
		m.place.offset = uint16(q.offset)
		q.offset += recordSize(size)
	}
	switch {
	case k == kindMessage:
		n.messages--
	case n.stage == open:
		m.place.role, m.label.call = roleCall, uint32(q.calls)
		q.calls++
	default:
		m.place.role = roleRefused
	}
	if f.kind != kindPack || q.offset == len(f.data) {
		p.dequeue()
	}
	switch {
	case q.first == nil:
		n.ready.remove(&q.ready)
		p.leaveBacklog()
	case q.ready.next != nil:
		n.ready.remove(&q.ready)
		n.ready.push(&q.ready, p)
	}
	return m
}

// dequeue frees what the first frame holds of the window or the budget.
func (p *Peer) dequeue() {
	n, q := p.node, &p.queue
	f := q.pop()
	if len(f.data) > smallMax {
		n.incoming.used -= f.held
		n.incoming.unreceived -= f.held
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

// dropInbox runs when every peer has ended. It takes the lock.
func (n *Node) dropInbox() {
	n.group.Lock()
	defer n.group.Unlock()
	for n.ready.first != nil {
		m := n.take(n.ready.first.of)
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
