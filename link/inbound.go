package link

import (
	"time"

	"github.com/ucxrx/ucxrx/rxpool"
)

// inbound is what a peer has sent.
type inbound struct {
	frames  uint64                    // of the ordered kinds, handled so far
	early   map[uint32]rxpool.Message // those that overtook another, by seq
	calls   uint32                    // returned by Recv so far
	replies uint64
	used    int // of the window: arrived, and not yet credited back
	owed    int // the part of that which Recv has returned

	asked    int // bytes of its one outstanding ask, or 0
	askSeq   uint32
	granted  bool
	deadline *time.Timer // for using the grant
	due      time.Time
}

// maxEarly is more than a full window of frames and of withdrawn asks.
const maxEarly = 4 * window / page

// receive takes over a frame. An error is the peer's violation.
func (p *Peer) receive(m rxpool.Message) (err error) {
	n := p.node
	h, size := parseHeader(m.Tag()), len(m.Bytes())
	switch {
	case p.ep == nil:
		err = violation("a frame before the end of the handshake")
	case h.kind != kindPack && size > n.cfg.MaxSize:
		err = violation("a message over MaxSize")
	case h.kind == kindReply:
		p.receiveReply(h.value, m)
	case h.kind > kindReply:
		err = p.receiveCredit(h)
		m.Release()
		return err
	default:
		if err = p.admit(h, m.Bytes()); err == nil {
			return p.sequence(h, m)
		}
	}
	if err != nil {
		m.Release()
	} else if p.refusal != nil {
		n.wakeAll(&p.changed)
	}
	return err
}

// admit checks an ordered frame against the peer's credit.
func (p *Peer) admit(h header, data []byte) error {
	in := &p.in
	switch {
	case h.kind == kindPack && !validPack(data, p.node.cfg.MaxSize), h.kind > kindPack && len(data) > 0:
		return violation("a malformed frame")
	case len(data) > smallMax:
		if !in.granted || len(data) > in.asked || h.seq != uint32(in.frames)&seqMask {
			return violation("a large message without a grant")
		}
	case h.kind != kindUnask:
		if in.used += cost(len(data)); in.used > window+packSize {
			return violation("more messages than its credit allows")
		}
	}
	return nil
}

// sequence handles frames in the order sent. UCX lets a small one overtake a
// large one, and several goroutines may be receiving.
func (p *Peer) sequence(h header, m rxpool.Message) error {
	in := &p.in
	if h.seq != uint32(in.frames)&seqMask {
		if _, twice := in.early[h.seq]; twice || len(in.early) == maxEarly {
			m.Release()
			return violation("frames out of sequence")
		}
		if in.early == nil {
			in.early = make(map[uint32]rxpool.Message)
		}
		in.early[h.seq] = m
		return nil
	}
	for {
		in.frames++
		if err := p.inOrder(h, m); err != nil {
			return err
		}
		if p.refusal != nil {
			p.node.wakeAll(&p.changed)
		}
		next, ok := uint32(in.frames)&seqMask, false
		if m, ok = in.early[next]; !ok {
			return nil
		}
		delete(in.early, next)
		h = parseHeader(m.Tag())
	}
}

func (p *Peer) inOrder(h header, m rxpool.Message) error {
	n := p.node
	if h.kind <= kindPack {
		n.enqueue(p, h, m)
		return nil
	}
	m.Release()
	if h.kind == kindUnask {
		n.withdraw(p)
		return nil
	}
	p.repay(page)
	return n.ask(p, h)
}

// repay returns window to the peer, a quarter at a time. A sender that is short
// of credit has three quarters out, so it never waits for the remainder.
func (p *Peer) repay(cost int) {
	if p.in.owed += cost; p.in.owed >= creditStep {
		p.signal(header{kind: kindCredit, value: uint32(p.in.owed)})
		p.in.used -= p.in.owed
		p.in.owed = 0
	}
}
