package link

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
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
	queue   engine.WaitList
	packer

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

// refusal says why data cannot be sent.
func (p *Peer) refusal(data []byte) error {
	if p.cause != nil {
		return p.cause
	}
	return fmt.Errorf("link: %w: %d bytes, and the MaxSize of peer %q is %d: split it, or raise that",
		ErrTooLarge, len(data), p.name, p.maxSize)
}

// send sends a message, or a call if c is not nil.
func (p *Peer) send(ctx context.Context, c *call, tag uint32, data []byte) error {
	out := &p.out
	if p.cause != nil || len(data) > p.maxSize {
		return p.refusal(data)
	}
	if !out.placing && (out.busy || out.packing()) && out.fitsPack(data) {
		out.pack = appendRecord(out.pack, p.calls.enrol(c), tag, data)
		return nil
	}
	if out.busy || out.queued > 0 {
		if err := p.awaitTurn(ctx); err != nil {
			p.passTurn()
			return err
		}
	}
	out.busy, out.placing = true, true
	toPack, err := p.makeRoom(ctx, data)
	out.placing = false
	switch {
	case err != nil:
	case toPack:
		out.pack = appendRecord(out.pack, p.calls.enrol(c), tag, data)
	default:
		return p.transmit(ctx, p.nextHeader(p.calls.enrol(c), tag), data)
	}
	p.endTurn()
	return err
}

// awaitOpen is await for a sender, which a goodbye refuses too.
func (p *Peer) awaitOpen(ctx context.Context, list *engine.WaitList) error {
	if p.cause == nil {
		if err := p.await(ctx, list); err != nil {
			return err
		}
	}
	return p.cause
}

func (p *Peer) awaitTurn(ctx context.Context) error {
	p.out.queued++
	err := p.awaitOpen(ctx, &p.out.queue)
	for p.out.busy && err == nil {
		err = p.awaitOpen(ctx, &p.out.queue)
	}
	p.out.queued--
	return err
}

// makeRoom, with the turn, makes room for data in the pack, or else takes credit for it.
func (p *Peer) makeRoom(ctx context.Context, data []byte) (toPack bool, err error) {
	out := &p.out
	if len(out.pack) > 0 && !out.fitsPack(data) {
		if err := p.awaitCredit(ctx, len(out.pack)); err != nil {
			return false, err
		}
		p.sendPack()
	}
	switch {
	case p.cause != nil:
		return false, p.cause
	case out.packing() && out.fitsPack(data):
		return true, nil
	case len(data) > smallMax:
		return false, p.awaitGrant(ctx, len(data))
	}
	if err := p.awaitCredit(ctx, len(data)); err != nil {
		return false, err
	}
	out.credit -= cost(len(data))
	return false, nil
}

func (p *Peer) awaitCredit(ctx context.Context, size int) (err error) {
	for p.out.credit < cost(size) && err == nil {
		err = p.awaitOpen(ctx, &p.changed)
	}
	return err
}

func (p *Peer) awaitGrant(ctx context.Context, size int) error {
	out := &p.out
	err := p.awaitCredit(ctx, 0)
	if err != nil {
		return err
	}
	out.credit -= page
	ask := p.nextHeader(kindAsk, uint32((size+page-1)/page))
	out.asking, out.answered, out.askSeq = true, false, ask.seq
	p.signal(ask)
	for !out.answered && err == nil {
		err = p.awaitOpen(ctx, &p.changed)
	}
	out.asking = false
	if err == nil && out.denial != 0 {
		err = p.denialError(out.denial, size)
	}
	if err != nil {
		p.signal(p.nextHeader(kindUnask, 0))
	}
	return err
}

func (p *Peer) receiveCredit(h header) error {
	out := &p.out
	p.in.credits++
	if h.kind == kindCredit {
		out.credit += int(h.value)
	} else if out.asking && h.value&(1<<denialShift-1) == out.askSeq {
		out.answered, out.denial = true, h.value>>denialShift
	}
	if out.credit > window {
		return violation("more credit than was used")
	}
	p.changed.WakeAll()
	p.passTurn()
	return nil
}

func (p *Peer) nextHeader(k kind, value uint32) header {
	p.out.frames++
	return header{kind: k, peer: p.out.number, seq: uint32(p.out.frames-1) & seqMask, value: value}
}

// signal sends an empty frame without waiting. If that fails, so does the endpoint.
func (p *Peer) signal(h header) {
	if p.ended() {
		return
	}
	h.peer = p.out.number
	_, err := p.ep.StartSendLocked(uint64(h.tag()), p.out.ring, 0, 0)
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
func (p *Peer) transmit(ctx context.Context, h header, data []byte) error {
	err := p.ep.SendLocked(ctx, uint64(h.tag()), data)
	switch {
	case err == nil || errors.Is(err, ucp.ErrInFlight):
	case ctx.Err() != nil && !p.ended():
		data := bytes.Clone(data)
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
