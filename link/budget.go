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

	warm     []*lane // those whose pools have had large messages
	resident int     // of those pools
}

func (n *Node) ask(p *Peer, h header) error {
	size := int(h.value) * page
	if p.in.asked != 0 || size <= smallMax || size >= n.cfg.MaxSize+page {
		return violation("an ask out of turn or range")
	}
	p.in.asked, p.in.askSeq = min(size, n.cfg.MaxSize), h.seq
	n.budget.asks = append(n.budget.asks, p)
	n.grant()
	return nil
}

func (n *Node) grant() {
	b := &n.budget
	for len(b.asks) > 0 && b.used+b.asks[0].in.asked <= n.cfg.MaxBytes {
		p := b.asks[0]
		b.asks = slices.Delete(b.asks, 0, 1)
		b.used += p.in.asked
		n.countQueued(p.in.asked)
		if p.in.granted, p.in.due = true, time.Now().Add(grantTime); p.in.deadline == nil {
			p.in.deadline = time.AfterFunc(grantTime, p.checkGrant)
		} else {
			p.in.deadline.Reset(grantTime)
		}
		p.signal(header{kind: kindGrant, value: p.in.askSeq})
	}
}

func (p *Peer) checkGrant() {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	if p.in.granted && !time.Now().Before(p.in.due) {
		p.end(Failed, violation("a large message took over a minute: the peer is stopped or its network too slow"))
	}
}

// useGrant ends the peer's ask, and returns what it holds of the budget.
func (p *Peer) useGrant() (held int) {
	if p.in.granted {
		held = p.in.asked
		p.in.deadline.Stop()
	}
	p.in.asked, p.in.granted = 0, false
	return held
}

// withdraw ends the peer's ask, if any, without a message.
func (n *Node) withdraw(p *Peer) {
	n.budget.asks = slices.DeleteFunc(n.budget.asks, func(other *Peer) bool { return other == p })
	n.refund(p.useGrant())
}

func (n *Node) refund(bytes int) {
	n.budget.used -= bytes
	n.countQueued(-bytes)
	n.grant()
}

// noteLarge keeps the pools' idle buffers within the budget too. Each pool keeps
// its own warm, which for many peers would add up to far more.
func (n *Node) noteLarge(l *lane) {
	b := &n.budget
	if l.resident == 0 {
		b.warm = append(b.warm, l)
	}
	b.resident -= l.resident
	l.resident = max(l.pool.Stats().ResidentBytes, 1)
	b.resident += l.resident
	for i := 0; i < len(b.warm) && b.resident > n.cfg.MaxBytes; i++ {
		if other := b.warm[i]; other.resident > window {
			other.pool.Trim()
			b.resident -= other.resident
			other.resident = max(other.pool.Stats().ResidentBytes, 1)
			b.resident += other.resident
		}
	}
}

func (b *budget) forget(l *lane) {
	b.warm = slices.DeleteFunc(b.warm, func(other *lane) bool { return other == l })
	b.resident -= l.resident
	l.resident = 0
}
