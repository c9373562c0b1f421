package link

import (
	"slices"
	"time"
)

// grantTime is how long a peer may keep others from a part of the budget
// without sending its message.
const grantTime = time.Minute

// budget shares MaxBytes among senders of large messages. Each has one ask at a
// time, and asks are granted in order, so that senders take turns.
type budget struct {
	used int
	asks []*Peer
}

// ask is a peer's one outstanding ask.
type ask struct {
	bytes    int // or 0
	seq      uint32
	granted  bool
	deadline *time.Timer // for using the grant
	due      time.Time
}

// These need the node's lock.

func (n *Node) canGrant() bool {
	b := &n.budget
	return len(b.asks) > 0 && b.used+b.asks[0].ask.bytes <= n.cfg.MaxBytes
}

// grantFirst follows canGrant. The caller then has the peer sendGrant.
func (n *Node) grantFirst() *Peer {
	b := &n.budget
	p := b.asks[0]
	b.asks = slices.Delete(b.asks, 0, 1)
	b.used += p.ask.bytes
	n.countQueued(p.ask.bytes)
	p.ask.granted, p.ask.due = true, time.Now().Add(grantTime)
	if p.ask.deadline == nil {
		p.ask.deadline = time.AfterFunc(grantTime, p.checkGrant)
	} else {
		p.ask.deadline.Reset(grantTime)
	}
	return p
}

// useGrant ends the peer's ask, and returns what it holds of the budget.
func (p *Peer) useGrant() (held int) {
	if p.ask.granted {
		held = p.ask.bytes
		p.ask.deadline.Stop()
	}
	p.ask.bytes, p.ask.granted = 0, false
	return held
}

// These need the peer's lock.

func (p *Peer) receiveAsk(seq uint32, size int) error {
	n := p.node
	n.group.Lock()
	if p.ask.bytes != 0 || size <= smallMax || size >= n.cfg.MaxSize+page {
		n.group.Unlock()
		return violation("an ask out of turn or range")
	}
	p.ask.bytes, p.ask.seq = min(size, n.cfg.MaxSize), seq
	n.budget.asks = append(n.budget.asks, p)
	if len(n.budget.asks) == 1 && n.canGrant() {
		n.grantFirst()
	}
	p.queue.owed += page
	credit := p.takeCredit()
	n.group.Unlock()
	p.sendGrant()
	if credit > 0 {
		p.sendCredit(credit)
	}
	return nil
}

func (p *Peer) grantedBytes() int {
	p.node.group.Lock()
	defer p.node.group.Unlock()
	if p.ask.granted {
		return p.ask.bytes
	}
	return 0
}

// sendGrant does nothing unless the peer has one: it may have withdrawn its ask.
func (p *Peer) sendGrant() {
	if p.grantedBytes() > 0 {
		p.signal(header{kind: kindGrant, value: p.ask.seq})
	}
}

// withdrawAsk ends the peer's ask, if any, without a message.
func (p *Peer) withdrawAsk() {
	n := p.node
	n.group.Lock()
	defer n.group.Unlock()
	n.budget.asks = slices.DeleteFunc(n.budget.asks, func(other *Peer) bool { return other == p })
	held := p.useGrant()
	n.budget.used -= held
	n.countQueued(-held)
	if n.canGrant() {
		n.spawn(n.grantAll) // which takes other peers' locks
	}
}

// These need no lock.

func (n *Node) grantAll() {
	for {
		n.group.Lock()
		if !n.canGrant() {
			n.group.Unlock()
			return
		}
		p := n.grantFirst()
		n.group.Unlock()
		mu := p.lock()
		p.sendGrant()
		mu.Unlock()
	}
}

func (p *Peer) checkGrant() {
	defer p.lock().Unlock()
	p.node.group.Lock()
	late := p.ask.granted && !time.Now().Before(p.ask.due)
	p.node.group.Unlock()
	if late {
		p.end(failed, violation("a large message took over a minute: the peer is stopped or its network too slow"))
	}
}
