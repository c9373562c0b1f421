package link

import "slices"

// budget shares MaxBytes among peers. Each has one claim at a time, and claims
// are granted in order, so that peers take turns. A node has one for large messages
// that come in, a spare one for those that a Peer.Recv waits for, and one for large
// replies that go out. The node's lock guards them.
type budget struct {
	limit, used int
	unreceived  int // of used, in messages that have arrived whole
	line        []*claim
}

// claim is a peer's request for a part of a budget.
type claim struct {
	bytes   int // or 0
	granted bool
	budget  *budget // the last that it entered
	peer    *Peer
	onGrant func(*Peer) // runs under the peer's lock, by when the claim may have ended
}

// enter reports whether c is granted at once.
func (b *budget) enter(c *claim, bytes int) bool {
	c.bytes, c.budget = bytes, b
	b.line = append(b.line, c)
	return len(b.line) == 1 && b.grantFirst() != nil
}

func (b *budget) canGrant() bool { return len(b.line) > 0 && b.used+b.line[0].bytes <= b.limit }

// grantFirst gives nil unless canGrant.
func (b *budget) grantFirst() *claim {
	if !b.canGrant() {
		return nil
	}
	c := b.line[0]
	b.line = slices.Delete(b.line, 0, 1)
	b.used += c.bytes
	c.granted = true
	return c
}

// withdraw ends c, granted or not.
func (b *budget) withdraw(c *claim) {
	if c.bytes > 0 && !c.granted {
		b.line = slices.DeleteFunc(b.line, func(other *claim) bool { return other == c })
	}
	b.used -= c.take()
}

// holds is what c has of its budget.
func (c *claim) holds() int {
	if c.granted {
		return c.bytes
	}
	return 0
}

// take ends c, and leaves it to the caller to give back what it holds.
func (c *claim) take() (held int) {
	held = c.holds()
	c.bytes, c.granted = 0, false
	return held
}

// moveTo ends c, whose message has arrived, and charges that to b even past its limit.
func (c *claim) moveTo(b *budget) (held int) {
	held = c.take()
	c.budget.used -= held
	b.used += held
	b.unreceived += held
	return held
}

// keepsWaiting reports whether a peer other than p is in line, for want of room.
func (b *budget) keepsWaiting(p *Peer) bool {
	return !b.canGrant() && slices.ContainsFunc(b.line, func(c *claim) bool { return c.peer != p })
}

// unlockAndGrant follows the freeing of some of b, by a caller that holds a peer's lock too.
func (n *Node) unlockAndGrant(b *budget) {
	due := b.canGrant()
	n.group.Unlock()
	if due {
		n.spawn(func() { n.grantAll(b) })
	}
}

// grantAll needs no lock, and takes those of peers.
func (n *Node) grantAll(b *budget) {
	for {
		n.group.Lock()
		c := b.grantFirst()
		n.notePeak()
		n.group.Unlock()
		if c == nil {
			return
		}
		mu := c.peer.lock()
		c.onGrant(c.peer)
		mu.Unlock()
	}
}
