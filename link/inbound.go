package link

import (
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// inbound is what a peer has sent.
type inbound struct {
	frames   uint64            // of the ordered kinds, handled so far
	early    map[uint32]*frame // those that overtook another, by seq
	replies  uint64
	credits  uint64   // and grants
	arriving []*frame // posted for its frames of more than a page
	used     int      // of the window: arrived, and not yet credited back

	readers int // goroutines that wait in Peer.Recv
	arrival wait.List

	// Of its latest ask.
	askSeq           uint32
	promised, denied bool
	reserved         []byte // until its message is posted
}

// maxEarly is more than a full window of frames, with their timeouts and withdrawn asks.
const maxEarly = 4 * window / page

func (in *inbound) nextSeq() uint32 { return uint32(in.frames) & seqMask }

// bufferFor says why not, for a frame that gets none.
func (p *Peer) bufferFor(h header, size int) (mem []byte, err error) {
	switch {
	case size <= page:
		mem, err = p.node.buffers.Get(page)
	case p.ep == nil:
		return nil, errEarlyFrame
	case p.node.oversize(h, size):
		return nil, errOversize
	case h.kind == kindReply && p.calls.waiting(h.value) == nil:
		return nil, errNoCall
	case h.kind == kindReply || size <= smallMax:
		mem, err = p.node.buffers.Get(size)
	case size <= len(p.in.reserved):
		mem, p.in.reserved = p.in.reserved, nil
	default:
		return nil, errNoGrant
	}
	if err != nil {
		return nil, fmt.Errorf("link: receive: %w", err)
	}
	return mem, nil
}

func (n *Node) oversize(h header, size int) bool {
	switch {
	case h.kind == kindPack:
		return size > packSize
	case h.kind == kindReply && form(h.seq) != formPlain:
		return size > maxFailure
	case h.kind == kindGrant:
		return size > page
	}
	return size > n.cfg.MaxSize
}

var (
	errEarlyFrame = violation("a frame before the end of the handshake")
	errOversize   = violation("a message over MaxSize")
	errMalformed  = violation("a malformed frame")
	errNoGrant    = violation("a large message without a grant")
	errNoCall     = violation("a reply that came before its call") // if the call has ended, nobody sees this
)

// receive takes over a frame. An error ends the peer.
func (p *Peer) receive(f *frame, h header, size int) (err error) {
	status := f.slot.Status()
	f.kind, f.form, f.value = h.kind, form(h.seq), h.value
	kept := min(size, len(f.mem))
	f.data = f.mem[:kept:kept]
	switch {
	case p.node.oversize(h, size):
		err = errOversize
	case h.kind >= kindReply && !h.hasValidForm(size):
		err = errMalformed
	case f.mem == nil && h.kind == kindReply: // only its call fails
		p.receiveReply(f)
		return nil
	case f.mem == nil:
		err = f.refusal
	case status != ucx.OK:
		err = fmt.Errorf("link: %w", engine.RecvError(status))
	case p.ep == nil:
		err = errEarlyFrame
	case h.kind == kindReply:
		p.receiveReply(f)
		return nil
	case h.kind == kindCredit && f.form != formPlain:
		p.requests.cancel(h.value, f.form)
	case h.kind == kindGrant && f.form == formVerdict:
		err = p.receiveVerdict(h.value)
	case h.kind == kindGrant && f.form != formPlain:
		return p.receiveRequest(f)
	case h.kind > kindReply:
		err = p.receiveCredit(h)
	default:
		err = p.admit(f, h.seq)
		if err == nil {
			return p.sequence(f, h.seq)
		}
	}
	f.recycle()
	return err
}

// admit checks an ordered frame against the peer's credit.
func (p *Peer) admit(f *frame, seq uint32) error {
	size := len(f.data)
	switch f.kind {
	case kindMessage, kindCall:
		f.has = contents{count: 1, calls: int(f.kind), bytes: size}
	case kindPack:
		f.has = checkPack(f.data, p.node.cfg.MaxSize)
		f.unreleased = f.has.count
	}
	switch {
	case f.kind == kindPack && f.unreleased == 0, f.kind > kindPack && size > 0:
		return errMalformed
	case size > smallMax && (size > p.grantedBytes() || seq != p.in.nextSeq()):
		return errNoGrant
	case size > smallMax || f.kind == kindUnask:
		return nil
	}
	p.in.used += cost(size)
	if p.in.used > window+packSize {
		return violation("more messages than its credit allows")
	}
	return nil
}

// sequence handles frames in the order sent. UCX lets a small one overtake a large one.
func (p *Peer) sequence(f *frame, seq uint32) error {
	in := &p.in
	if seq != in.nextSeq() {
		if in.early[seq] != nil || len(in.early) == maxEarly {
			f.recycle()
			return violation("frames out of sequence")
		}
		if in.early == nil {
			in.early = make(map[uint32]*frame)
		}
		in.early[seq] = f
		return nil
	}
	for f != nil {
		err := p.inOrder(f)
		in.frames++
		if err != nil || len(in.early) == 0 {
			return err
		}
		f = in.early[in.nextSeq()]
		delete(in.early, in.nextSeq())
	}
	return nil
}

func (p *Peer) inOrder(f *frame) error {
	k, value := f.kind, f.value
	if k <= kindPack {
		p.traffic.received(f.has.count, f.has.bytes)
		if len(p.mailboxes) > 0 {
			if left, err := p.divert(f); !left {
				return err
			}
		}
		p.noteCalls(f)
		p.enqueue(f)
		return nil
	}
	f.recycle()
	switch {
	case k == kindAsk:
		return p.receiveAsk(p.in.nextSeq(), int(value)*page)
	case value == 0:
		p.withdrawAsk()
	default:
		p.requests.expect(timeout(value))
	}
	return nil
}

func (p *Peer) noteCalls(f *frame) {
	if f.kind == kindCall {
		p.requests.arrive()
		return
	}
	for at, left := 0, f.has.calls; left > 0; {
		k, tag, size := firstRecord(f.data[at:])
		at += recordSize(size)
		switch k {
		case recordTimeout:
			p.requests.expect(timeout(tag))
		case kindCall:
			p.requests.arrive()
			left--
		}
	}
}

// freeWindow is for what never enters the queue.
func (p *Peer) freeWindow(bytes int) {
	p.node.group.Lock()
	p.queue.owed += bytes
	credit := p.takeCredit()
	p.node.group.Unlock()
	if credit > 0 {
		p.sendCredit(credit)
	}
}

func (p *Peer) sendCredit(credit int) {
	p.in.used -= credit
	p.signal(header{kind: kindCredit, value: uint32(credit)})
}
