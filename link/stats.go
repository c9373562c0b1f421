package link

import "time"

// Stats is a snapshot of a node.
type Stats struct {
	// QueuedBytes is the size of the messages that the program has not yet taken, with
	// what has been promised to senders of large ones.
	QueuedBytes, PeakQueuedBytes int
	// FailedPeers counts handshakes and connections that ended in an error.
	FailedPeers uint64
	// Drops are those of all the peers that the node has had.
	Drops Drops
}

// PeerStats is a snapshot of one connection.
type PeerStats struct {
	// Messages, calls and answers count alike, with the bytes of their content.
	// They are received when they have arrived, which may be before Recv.
	MessagesSent, BytesSent         uint64
	MessagesReceived, BytesReceived uint64
	// These are the bytes of regions, whichever side's Read or Write has moved them.
	RegionBytesSent, RegionBytesReceived uint64
	// OpenCalls is how many calls to the peer wait for its answer, and
	// UnansweredCalls how many of its calls wait for ours, queued ones included.
	OpenCalls, UnansweredCalls int
	// CreditWait is how long sending has stood still until the peer had room, up to now.
	CreditWait time.Duration
	Drops      Drops
}

// Drops counts what did not reach a program, by cause.
type Drops struct {
	// Expired and Cancelled calls were kept from a handler, because their deadline
	// had passed, or their caller had given up or gone.
	Expired, Cancelled uint64
	// Refused calls had arrived, and were failed by Shutdown with ErrNotProcessed.
	Refused uint64
	// Unreceived messages and calls were still queued at Close.
	Unreceived uint64
	// Abandoned messages were for a Mailbox or a Stream that had ended before they were taken.
	Abandoned uint64
	// LateReplies came after their Call had ended.
	LateReplies uint64
	// HandlerErrors could be sent to no caller, such as those for a plain message.
	HandlerErrors uint64
}

// traffic is the messages that have gone one way.
type traffic struct{ messages, bytes uint64 }

func (t *traffic) add(messages, bytes int) {
	t.messages += uint64(messages)
	t.bytes += uint64(bytes)
}

// stopwatch adds up the time in which at least one sender was waiting.
type stopwatch struct {
	waiting int
	since   time.Time
	total   time.Duration
}

func (w *stopwatch) start() {
	if w.waiting == 0 {
		w.since = time.Now()
	}
	w.waiting++
}

func (w *stopwatch) stop() {
	if w.waiting == 1 {
		w.total = w.read()
	}
	w.waiting--
}

func (w *stopwatch) read() time.Duration {
	if w.waiting == 0 {
		return w.total
	}
	return w.total + time.Since(w.since)
}

// Stats works after Close too.
func (n *Node) Stats() Stats {
	n.group.Lock()
	defer n.group.Unlock()
	s := n.stats
	s.QueuedBytes, s.PeakQueuedBytes = n.budget.Queued()
	return s
}

// Stats works after the peer has ended, too.
func (p *Peer) Stats() PeerStats {
	defer p.lock().Unlock()
	s := PeerStats{
		MessagesSent: p.out.sent.messages, BytesSent: p.out.sent.bytes,
		MessagesReceived: p.received.messages, BytesReceived: p.received.bytes,
		RegionBytesSent: p.mover.Sent, RegionBytesReceived: p.mover.Received,
		OpenCalls: p.out.calls.Len(), UnansweredCalls: p.requests.Awaited(), CreditWait: p.out.waited.read(),
	}
	p.node.group.Lock()
	defer p.node.group.Unlock()
	s.Drops = p.drops
	return s
}

// drop counts for the peer and for the node. It takes the node's lock.
func (p *Peer) drop(count func(*Drops)) {
	n := p.node
	n.group.Lock()
	defer n.group.Unlock()
	count(&p.drops)
	count(&n.stats.Drops)
}
