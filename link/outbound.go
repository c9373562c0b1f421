package link

import (
	"context"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/ucp"
)

// outbound is what is being sent to a peer. One goroutine at a time has the
// turn to send. Small messages that come meanwhile, or behind a backlog, are
// packed, and leave together.
type outbound struct {
	number uint32 // that the peer gave us
	frames uint64
	credit int

	busy    bool // a sender has the turn
	placing bool // and no place in the order yet, so nothing is packed past it
	queued  int  // senders that wait for the turn
	queue   wait.List
	packer
	lonePack []byte // for one call and its timeout

	asking, answered bool
	askSeq, denial   uint32
}

// backedUp reports that so much is unreceived that credit for it is sure to
// come. Until it does, only a full pack is sent.
func (out *outbound) backedUp() bool { return window-out.credit >= creditStep }

// packing reports that a small message is better packed than sent.
func (out *outbound) packing() bool { return len(out.pack) > 0 || out.backedUp() }

// Send sends data with a tag, and never keeps data. It waits, under ctx, until
// the peer has room. If ctx ends, the message may still arrive, whole, when
// the error includes ucp.ErrInFlight; otherwise it was not sent.
func (p *Peer) Send(ctx context.Context, tag uint32, data []byte) error {
	return p.sendMessage(ctx, tag, engine.Content{Whole: data})
}

// SendParts is Send for one message that is made of up to 262,144 parts, as if
// they were joined.
func (p *Peer) SendParts(ctx context.Context, tag uint32, parts ...[]byte) error {
	data, err := gather(parts)
	if err != nil {
		return err
	}
	defer data.Done()
	return p.sendMessage(ctx, tag, data)
}

func gather(parts [][]byte) (engine.Content, error) {
	data, err := engine.Gather(parts)
	if err != nil {
		err = fmt.Errorf("link: %w: %w", ErrTooLarge, err)
	}
	return data, err
}

func (p *Peer) sendMessage(ctx context.Context, tag uint32, data engine.Content) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	mu := p.lock()
	err := p.send(ctx, nil, tag, data)
	if err != nil {
		err = p.afterFailure(ctx, err)
	}
	mu.Unlock()
	return err
}

// barrier says why nothing can be sent, or why c cannot.
func (p *Peer) barrier(c *call) error {
	if c != nil && p.calls.shutdown {
		return errShutdown
	}
	return p.cause
}

func (p *Peer) tooLarge(size int) error {
	return fmt.Errorf("link: %w: %d bytes, and the MaxSize of peer %q is %d: split it, or raise that",
		ErrTooLarge, size, p.name, p.maxSize)
}

// send sends a message, or a call if c is not nil. One that fits a pack is Whole.
func (p *Peer) send(ctx context.Context, c *call, tag uint32, data engine.Content) error {
	out, size := &p.out, data.Len()
	if err := p.barrier(c); err != nil {
		return err
	}
	if size > p.maxSize {
		return p.tooLarge(size)
	}
	if !out.placing && (out.busy || out.packing()) && out.fitsPack(size) {
		out.pack = p.appendTo(out.pack, c, tag, data.Whole)
		return nil
	}
	if out.busy || out.queued > 0 {
		if err := p.awaitTurn(ctx, c); err != nil {
			p.passTurn()
			return err
		}
	}
	out.busy, out.placing = true, true
	toPack, err := p.makeRoom(ctx, c, size)
	out.placing = false
	switch {
	case err != nil:
	case toPack:
		out.pack = p.appendTo(out.pack, c, tag, data.Whole)
	case hasDeadline(c):
		return p.sendTimed(ctx, c, tag, data)
	default:
		return p.transmit(ctx, p.nextHeader(p.place(c, size), tag), data)
	}
	p.endTurn()
	return err
}

// place counts a message or call at the moment when it gets its place in the order.
func (p *Peer) place(c *call, size int) kind {
	p.traffic.sent(size)
	if c == nil {
		return kindMessage
	}
	p.calls.enrol(c)
	return kindCall
}

func (p *Peer) appendTo(pack []byte, c *call, tag uint32, data []byte) []byte {
	if c == nil { // a stream's case, kept free of calls to other functions
		p.traffic.sent(len(data))
		return appendRecord(pack, kindMessage, tag, data)
	}
	if hasDeadline(c) {
		pack = appendTimeout(pack, timeoutOf(c))
	}
	return appendRecord(pack, p.place(c, len(data)), tag, data)
}

// sendTimed has the turn and credit for data. The timeout shares its frame if that costs no more.
func (p *Peer) sendTimed(ctx context.Context, c *call, tag uint32, data engine.Content) error {
	if timedSize(data.Len()) > page {
		p.signal(p.nextHeader(kindUnask, uint32(timeoutOf(c))))
		return p.transmit(ctx, p.nextHeader(p.place(c, data.Len()), tag), data)
	}
	if p.out.lonePack == nil {
		p.out.lonePack = make([]byte, 0, page)
	}
	pack := p.appendTo(p.out.lonePack, c, tag, data.Whole)
	return p.transmit(ctx, p.nextHeader(kindPack, 0), engine.Content{Whole: pack})
}

func (p *Peer) nextHeader(k kind, value uint32) header {
	p.out.frames++
	return header{kind: k, peer: p.out.number, seq: uint32(p.out.frames-1) & seqMask, value: value}
}

// signal sends an empty frame without waiting.
func (p *Peer) signal(h header) { p.post(h, engine.Part{Buffer: p.out.ring}) }

// post sends a frame without waiting. If that fails, so does the endpoint.
func (p *Peer) post(h header, payload engine.Part) {
	if p.ended() {
		return
	}
	h.peer = p.out.number
	_, err := p.ep.StartSendLocked(ucx.Label{Tag: uint64(h.tag())}, payload)
	if err != nil && p.phase != leaving {
		p.end(failed, err)
	}
}

func (p *Peer) endTurn() {
	p.out.busy = false
	p.passTurn()
}

func (p *Peer) passTurn() {
	switch out := &p.out; {
	case out.busy:
	case p.cause != nil:
		p.changed.WakeAll()
	case out.queued > 0:
		out.queue.WakeOne()
	case len(out.pack) > 0 && !out.backedUp():
		p.sendPack()
	}
}

// transmit sends a frame that has its place in the order, and ends the turn.
// The frame must go whatever becomes of ctx, or the peer would wait for it.
func (p *Peer) transmit(ctx context.Context, h header, data engine.Content) error {
	err := p.ep.SendContentLocked(ctx, uint64(h.tag()), data)
	switch {
	case wasSent(err):
	case ctx.Err() != nil && !p.ended():
		data := data.Clone()
		p.node.spawn(func() {
			defer p.lock().Unlock()
			_ = p.transmit(p.life, h, data) // a failure ends the peer
		})
		return fmt.Errorf("link: send: %w; %w", ctx.Err(), ucp.ErrInFlight)
	default:
		p.end(failed, err)
		err = p.cause
	}
	p.endTurn()
	return err
}
