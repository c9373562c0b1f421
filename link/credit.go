package link

import (
	"context"
	"time"

	"github.com/ucxrx/ucxrx/internal/wait"
)

// A sender waits for its turn, and then for credit or a grant. c is its call, or nil.

// awaitOpen is await for a sender, which a barrier ends too.
func (p *Peer) awaitOpen(ctx context.Context, c *call, list *wait.List) error {
	if p.barrier(c) == nil {
		if err := p.await(ctx, list); err != nil {
			return err
		}
	}
	return p.barrier(c)
}

// wakeSenders has them look for a barrier.
func (p *Peer) wakeSenders() {
	p.changed.WakeAll()
	p.out.queue.WakeAll()
}

func (p *Peer) awaitTurn(ctx context.Context, c *call) error {
	p.out.queued++
	err := p.awaitOpen(ctx, c, &p.out.queue)
	for p.out.busy && err == nil {
		err = p.awaitOpen(ctx, c, &p.out.queue)
	}
	p.out.queued--
	return err
}

// makeRoom, with the turn, makes room for size bytes in the pack, or else takes credit for them.
func (p *Peer) makeRoom(ctx context.Context, c *call, size int) (toPack bool, err error) {
	out := &p.out
	if len(out.pack) > 0 && !out.fitsPack(size) {
		if err := p.awaitCredit(ctx, c, len(out.pack)); err != nil {
			return false, err
		}
		p.sendPack()
	}
	switch {
	case p.cause != nil:
		return false, p.cause
	case out.packing() && out.fitsPack(size):
		return true, nil
	case size > smallMax:
		return false, p.awaitGrant(ctx, c, size)
	}
	if err := p.awaitCredit(ctx, c, size); err != nil {
		return false, err
	}
	out.credit -= cost(size)
	return false, nil
}

// awaitReceiver waits for the peer to make room, and counts the time.
func (p *Peer) awaitReceiver(ctx context.Context, c *call) error {
	t := &p.traffic
	t.waitingSince = time.Now()
	err := p.awaitOpen(ctx, c, &p.changed)
	t.waited += time.Since(t.waitingSince)
	t.waitingSince = time.Time{}
	return err
}

func (p *Peer) awaitCredit(ctx context.Context, c *call, size int) (err error) {
	for p.out.credit < cost(size) && err == nil {
		err = p.awaitReceiver(ctx, c)
	}
	return err
}

func (p *Peer) awaitGrant(ctx context.Context, c *call, size int) error {
	out := &p.out
	err := p.awaitCredit(ctx, c, 0)
	if err != nil {
		return err
	}
	out.credit -= page
	ask := p.nextHeader(kindAsk, uint32((size+page-1)/page))
	out.asking, out.answered, out.askSeq = true, false, ask.seq
	p.signal(ask)
	for !out.answered && err == nil {
		err = p.awaitReceiver(ctx, c)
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
