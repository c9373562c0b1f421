package link

import "time"

// Stats is a snapshot of a node.
type Stats struct {
	// QueuedBytes is the memory of messages that Recv has not yet returned, with
	// what has been promised to senders of large ones.
	QueuedBytes, PeakQueuedBytes int
	// LateReplies is Drops.LateReplies.
	LateReplies uint64
	// FailedPeers counts handshakes and connections that ended in an error.
	FailedPeers uint64
	// Dropped is Drops.Unreceived.
	Dropped uint64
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
	// Unreceived messages and calls were still queued at Close, or overflowed a Mailbox.
	Unreceived uint64
	// LateReplies came after their Call had ended.
	LateReplies uint64
	// HandlerErrors could be sent to no caller, such as those for a plain message.
	HandlerErrors uint64
}

// traffic is what a peer counts under its own lock.
type traffic struct {
	messagesSent, bytesSent         uint64
	messagesReceived, bytesReceived uint64
	transferredOut, transferredIn   uint64
	waited                          time.Duration
	waitingSince                    time.Time // or zero
}

func (t *traffic) sent(bytes int) {
	t.messagesSent++
	t.bytesSent += uint64(bytes)
}

func (t *traffic) received(messages, bytes int) {
	t.messagesReceived += uint64(messages)
	t.bytesReceived += uint64(bytes)
}

// Stats works after Close too.
func (n *Node) Stats() Stats {
	n.group.Lock()
	defer n.group.Unlock()
	s := n.stats
	s.QueuedBytes, s.LateReplies, s.Dropped = n.queuedBytes(), s.Drops.LateReplies, s.Drops.Unreceived
	return s
}

func (n *Node) queuedBytes() int { return n.windowed + n.incoming.used + n.awaited.used }

func (n *Node) notePeak() { n.stats.PeakQueuedBytes = max(n.stats.PeakQueuedBytes, n.queuedBytes()) }

// Stats works after the peer has ended, too.
func (p *Peer) Stats() PeerStats {
	defer p.lock().Unlock()
	t := &p.traffic
	s := PeerStats{
		MessagesSent: t.messagesSent, BytesSent: t.bytesSent,
		MessagesReceived: t.messagesReceived, BytesReceived: t.bytesReceived,
		RegionBytesSent: t.transferredOut, RegionBytesReceived: t.transferredIn,
		OpenCalls: p.calls.count, CreditWait: t.waited,
	}
	if p.cause == nil {
		s.UnansweredCalls = p.requests.awaited
	}
	if !t.waitingSince.IsZero() {
		s.CreditWait += time.Since(t.waitingSince)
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
