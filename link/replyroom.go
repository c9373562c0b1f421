package link

import (
	"cmp"
	"context"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// A large reply takes a part of the node's outgoing budget. So does the copy that
// any cancelled send leaves with UCX.

// replyWindow is how much a peer may leave untaken before its further replies
// wait. It also bounds what a caller takes in for calls that it then gives up.
const replyWindow = 8 << 20

func (p *Peer) sendWithinBudget(ctx context.Context, tag uint64, data engine.Content) (err error) {
	r := &p.replies
	for r.placing && err == nil {
		err = p.await(ctx, &r.turn)
	}
	if err != nil {
		return err
	}
	r.placing = true
	err = p.awaitRoom(ctx, data.Len())
	r.placing = false
	r.turn.WakeOne()
	if err != nil {
		return err
	}
	err = p.ep.SendContentLocked(ctx, tag, data)
	r.large -= data.Len()
	p.recharge()
	return err
}

// awaitRoom waits for the peer's window, and then for the node's budget.
func (p *Peer) awaitRoom(ctx context.Context, size int) (err error) {
	n, r := p.node, &p.replies
	for p.untaken() >= replyWindow && err == nil {
		err = p.await(ctx, &r.room)
	}
	if err != nil || p.ended() {
		return cmp.Or(err, p.cause)
	}
	n.group.Lock()
	n.outgoing.enter(&p.answer, min(max(size, 1), n.outgoing.limit))
	for !p.answer.granted && err == nil {
		n.group.Unlock()
		err = p.await(ctx, &r.room)
		n.group.Lock()
	}
	if err == nil {
		r.large += size
	}
	n.outgoing.withdraw(&p.answer)
	p.setCharge()
	n.unlockAndGrant(&n.outgoing)
	return err
}

func (p *Peer) wakeReplier() { p.replies.room.WakeAll() }

// untaken is the memory that UCX holds for the peer, beyond small sends that still wait.
func (p *Peer) untaken() int {
	if p.ended() {
		return 0
	}
	abandoned, _ := p.ep.Backlog()
	return p.replies.large + abandoned
}

// recharge brings the budget up to date with untaken.
func (p *Peer) recharge() {
	n := p.node
	n.group.Lock()
	p.setCharge()
	n.unlockAndGrant(&n.outgoing)
	p.wakeReplier()
}

// withdrawReplies frees all that an ended peer has of the budget.
func (p *Peer) withdrawReplies() {
	p.node.group.Lock()
	p.node.outgoing.withdraw(&p.answer)
	p.node.group.Unlock()
	p.recharge()
	p.replies.turn.WakeAll()
}

// setCharge needs the node's lock too.
func (p *Peer) setCharge() {
	b := &p.node.outgoing
	charge := min(p.untaken(), b.limit)
	b.used += charge - p.replies.charged
	p.replies.charged = charge
}
