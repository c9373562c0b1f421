package link

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/room"
)

// A peer asks before it sends a large message, and the node grants that from its
// incoming budget. All of these need the peer's lock.

func (p *Peer) receiveAsk(seq uint32, size int) error {
	n := p.node
	n.group.Lock()
	if p.ask.bytes != 0 || size <= smallMax || size >= n.cfg.MaxSize+page {
		n.group.Unlock()
		return violation("an ask out of turn or range")
	}
	granted := n.incoming.enter(&p.ask, min(size, n.cfg.MaxSize))
	n.notePeak()
	n.group.Unlock()
	p.in.askSeq, p.in.promised, p.in.denied = seq, false, false
	if granted {
		p.grant(min(size, n.cfg.MaxSize))
	} else if p.in.readers > 0 {
		p.hurryAsk()
	}
	p.freeWindow(page)
	return nil
}

// hurryAsk moves a waiting ask to the spare budget, if a Peer.Recv has nothing else
// to return. The incoming one may be full of what nobody reads.
func (p *Peer) hurryAsk() {
	n, size := p.node, 0
	n.group.Lock()
	if !p.ask.granted && p.ask.budget == &n.incoming && p.queue.first == nil {
		size = p.ask.bytes
	}
	if size == 0 {
		n.group.Unlock()
		return
	}
	n.incoming.withdraw(&p.ask)
	granted := n.awaited.enter(&p.ask, size)
	n.notePeak()
	n.unlockAndGrant(&n.incoming)
	if granted {
		p.grant(size)
	}
}

func (p *Peer) grantedBytes() int {
	p.node.group.Lock()
	defer p.node.group.Unlock()
	return p.ask.holds()
}

// grantLate is for an ask that had to wait, and may have been withdrawn.
func (p *Peer) grantLate() {
	if size := p.grantedBytes(); size > 0 && !p.in.promised {
		p.grant(size)
	}
}

// grant takes the buffer first, since a message that has been sent cannot be refused.
func (p *Peer) grant(size int) {
	in := &p.in
	p.watch()
	mem, err := p.node.buffers.Get(size)
	switch {
	case err == nil:
		in.reserved, in.promised, in.denied = mem, true, false
		p.signal(header{kind: kindGrant, value: in.askSeq})
	case !in.denied: // a peer that does not know denials goes on waiting, so check tries again
		in.denied = true
		p.signal(header{kind: kindGrant, value: in.askSeq | denial(err)<<denialShift})
	}
}

// A grant's value has a denial, or 0, above the ask's sequence.
const denialShift = 16

var denials = [...]error{1: unix.ENOMEM, 2: room.ErrMappings, 3: room.ErrAddressSpace}

func denial(err error) uint32 {
	code := len(denials) - 1
	for code > 1 && !errors.Is(err, denials[code]) {
		code--
	}
	return uint32(code)
}

func (p *Peer) denialError(code uint32, size int) error {
	if code >= uint32(len(denials)) {
		code = 1
	}
	return fmt.Errorf("link: peer %q has no memory for %d bytes, which were not sent: %w", p.name, size, denials[code])
}

// withdrawAsk ends the peer's ask, if any, and keeps nothing of its budget.
func (p *Peer) withdrawAsk() {
	n := p.node
	if p.in.reserved != nil {
		n.buffers.Put(p.in.reserved)
	}
	p.in.reserved = nil
	n.group.Lock()
	p.ask.budget.withdraw(&p.ask)
	n.unlockAndGrant(p.ask.budget)
}
