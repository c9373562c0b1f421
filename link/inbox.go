package link

import (
	"context"

	"github.com/ucxrx/ucxrx/rxpool"
)

// inbox is the queue of frames that have messages for Recv.
type inbox struct {
	first, last *frame
	receivers   waitList
	claimed     bool // a receiver is handling frames, and will take the first
}

func (n *Node) enqueue(p *Peer, h header, m rxpool.Message) {
	f := n.newFrame(m)
	f.from, f.kind, f.tag = p, h.kind, h.value
	if len(f.rest) > smallMax {
		f.held = p.useGrant()
		n.noteLarge(p.lane)
	} else {
		f.held = cost(len(f.rest))
		n.countQueued(f.held)
	}
	if n.inbox.first == nil {
		n.inbox.first = f
	} else {
		n.inbox.last.next = f
	}
	if n.inbox.last = f; !n.inbox.claimed {
		n.wakeOne(&n.inbox.receivers)
	}
}

// Recv returns the next message or call from any peer, which the caller must
// Release. A Recv that ends with its context has consumed nothing. A peer's
// failure is not Recv's: see Peer.Done.
func (n *Node) Recv(ctx context.Context) (m Message, err error) {
	if err = ctx.Err(); err != nil {
		return m, err
	}
	n.mu.Lock()
	for n.inbox.first == nil && !n.closed && err == nil {
		err = n.wait(ctx, &n.inbox.receivers, nil)
	}
	if n.closed {
		err = errNodeClosed
	} else if err == nil {
		n.take(&m)
		if n.inbox.first != nil && len(n.inbox.receivers) > 0 {
			n.wakeOne(&n.inbox.receivers)
		}
	}
	n.mu.Unlock()
	return m, err
}

func (n *Node) take(m *Message) {
	f := n.inbox.first
	k, tag, data := f.kind, f.tag, f.rest
	if f.rest = nil; k == kindPack {
		var size int
		k, tag, size = firstRecord(data)
		data, f.rest = data[recordHeader:recordHeader+size:recordHeader+size], data[recordSize(size):]
	}
	f.lend(m, tag, data)
	if k == kindCall {
		m.isCall, m.call = true, f.from.in.calls
		f.from.in.calls++
	}
	if len(f.rest) > 0 {
		return
	}
	n.inbox.first, f.next = f.next, nil
	if f.kind != kindPack && len(data) > smallMax {
		n.refund(f.held)
	} else {
		n.countQueued(-f.held)
		f.from.repay(f.held)
	}
}

func (n *Node) dropInbox() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.inbox.first != nil {
		var m Message
		n.take(&m)
		m.release()
		n.stats.Dropped++
	}
}
