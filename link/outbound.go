package link

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/ucp"
)

// outbound is what is being sent to a peer. One goroutine at a time has the
// turn to send. Small messages that come meanwhile, or behind a backlog, are
// packed, and leave together.
type outbound struct {
	number uint32 // that the peer gave us
	frames uint64
	calls  uint32
	credit int

	busy   bool
	queued int // senders that have no place in the order yet; nothing is packed past them
	queue  waitList
	packer

	asking, granted bool
	askSeq          uint32

	replies  uint64
	replying int
}

// backedUp reports that so much is unreceived that credit for it is sure to
// come. Until it does, only a full pack is sent.
func (out *outbound) backedUp() bool { return window-out.credit >= creditStep }

// Send sends data with a tag, and never keeps data. It waits, under ctx, until
// the peer has room. If ctx ends, the message may still arrive, whole, when
// the error includes ucp.ErrInFlight; otherwise it was not sent.
func (p *Peer) Send(ctx context.Context, tag uint32, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p.node.mu.Lock()
	err := p.send(ctx, nil, tag, data)
	p.node.mu.Unlock()
	return err
}

func (p *Peer) check(data []byte) error {
	if p.refusal == nil && len(data) > p.maxSize {
		return fmt.Errorf("link: %w: %d bytes, and the MaxSize of peer %q is %d: split it, or raise that",
			ErrTooLarge, len(data), p.name, p.maxSize)
	}
	return p.refusal
}

// send sends a message, or a call if c is not nil.
func (p *Peer) send(ctx context.Context, c *call, tag uint32, data []byte) error {
	out := &p.out
	if p.refusal != nil || len(data) > p.maxSize {
		return p.check(data)
	}
	if out.queued == 0 && (len(out.pack) > 0 || out.busy || out.backedUp()) && p.tryPack(c, tag, data) {
		return nil
	}
	out.queued++
	for out.busy {
		if err := p.await(ctx, &out.queue); err != nil {
			out.queued--
			p.passTurn()
			return err
		}
	}
	out.busy = true
	packed, err := p.makeRoom(ctx, c, tag, data)
	if out.queued--; packed || err != nil {
		p.endTurn()
		return err
	}
	return p.transmit(ctx, p.nextHeader(p.enrol(c), tag), data)
}

func (p *Peer) await(ctx context.Context, list *waitList) error {
	if p.refusal == nil {
		if err := p.node.wait(ctx, list, p.lane); err != nil {
			return err
		}
	}
	return p.refusal
}

// makeRoom, with the turn, sends the pack, and then packs data or takes credit for it.
func (p *Peer) makeRoom(ctx context.Context, c *call, tag uint32, data []byte) (packed bool, err error) {
	out := &p.out
	if len(out.pack) > 0 {
		if err = p.awaitCredit(ctx, len(out.pack)); err != nil {
			return false, err
		}
		p.sendPack()
	}
	switch {
	case p.refusal != nil:
		return false, p.refusal
	case out.backedUp() && p.tryPack(c, tag, data):
		return true, nil
	case len(data) > smallMax:
		return false, p.awaitGrant(ctx, len(data))
	}
	if err = p.awaitCredit(ctx, len(data)); err == nil {
		out.credit -= cost(len(data))
	}
	return false, err
}

func (p *Peer) awaitCredit(ctx context.Context, size int) (err error) {
	for p.out.credit < cost(size) && err == nil {
		err = p.await(ctx, &p.changed)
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
	out.asking, out.granted, out.askSeq = true, false, ask.seq
	for p.signal(ask); !out.granted && err == nil; {
		err = p.await(ctx, &p.changed)
	}
	if out.asking = false; err != nil {
		p.signal(p.nextHeader(kindUnask, 0))
	}
	return err
}

func (p *Peer) receiveCredit(h header) error {
	out := &p.out
	if h.kind == kindGrant {
		out.granted = out.granted || out.asking && h.value == out.askSeq
	} else if out.credit += int(h.value); out.credit > window {
		return violation("more credit than was used")
	}
	p.node.wakeAll(&p.changed)
	p.passTurn()
	return nil
}

func (p *Peer) nextHeader(k kind, value uint32) header {
	p.out.frames++
	return header{kind: k, peer: p.out.number, seq: uint32(p.out.frames-1) & seqMask, value: value}
}

// signal sends an empty frame without waiting. If that fails, so does the endpoint.
func (p *Peer) signal(h header) {
	if h.peer = p.out.number; p.err == nil {
		if _, err := p.ep.StartSend(h.tag(), p.node.routes.nothing, 0, 0); err != nil && p.refusal == nil {
			p.end(Failed, err)
		}
	}
}

func (p *Peer) endTurn() {
	p.out.busy = false
	p.passTurn()
}

func (p *Peer) passTurn() {
	switch out := &p.out; {
	case out.busy:
	case p.refusal != nil:
		p.node.wakeAll(&p.changed)
	case out.queued > 0:
		p.node.wakeOne(&out.queue)
	case len(out.pack) > 0 && !out.backedUp():
		p.sendPack()
	}
}

// transmit sends a frame that has its place in the order, and ends the turn.
// The frame must go whatever becomes of ctx, or the peer would wait for it.
func (p *Peer) transmit(ctx context.Context, h header, data []byte) error {
	n := p.node
	n.mu.Unlock()
	err := p.ep.Send(ctx, h.tag(), data)
	n.mu.Lock()
	switch {
	case err == nil || errors.Is(err, ucp.ErrInFlight):
	case ctx.Err() != nil && p.err == nil:
		data := bytes.Clone(data)
		n.spawn(func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			_ = p.transmit(p.life, h, data) // a failure ends the peer
		})
		return fmt.Errorf("link: send: %w; %w", ctx.Err(), ucp.ErrInFlight)
	default:
		p.end(Failed, err)
		err = p.err
	}
	p.endTurn()
	return err
}
