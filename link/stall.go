package link

import (
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/ucp"
)

// A peer is watched while it holds something: a grant, a frame that is arriving,
// or a send of ours that it has not taken. It is dropped if it moves nothing for
// StallTime while another peer waits for that.

// watchEvery is also how often a peer hears that its large frame is still
// arriving, so it must not depend on our StallTime alone.
const watchEvery = 50 * time.Millisecond

type watch struct {
	timer    *time.Timer
	running  bool
	moves    uint64
	still    time.Duration // counted in checks, which covers a sleep of this process
	received uint64        // by Recv, plus one, at the last check if others had messages
}

// These need the peer's lock, but for check.

func (p *Peer) watchPeriod() time.Duration {
	return max(min(watchEvery, p.node.cfg.StallTime/4), time.Millisecond)
}

func (p *Peer) watch() {
	w := &p.watched
	if w.running || p.ended() {
		return
	}
	w.running, w.still, w.received = true, 0, 0
	if w.timer == nil {
		w.timer = time.AfterFunc(p.watchPeriod(), p.check)
	} else {
		w.timer.Reset(p.watchPeriod())
	}
}

func (p *Peer) check() {
	defer p.lock().Unlock()
	if p.ended() {
		return
	}
	w := &p.watched
	p.recharge()
	if p.in.denied {
		p.grantLate()
	}
	w.still += p.watchPeriod()
	if p.hasMoved() {
		w.still = 0
	}
	if err := p.obstruction(); err != nil {
		p.end(failed, err)
		return
	}
	w.running = p.out.busy || p.replies.open > 0 || p.untaken() > 0 || len(p.in.arriving) > 0 || p.grantedBytes() > 0
	if w.running && !p.ended() {
		w.timer.Reset(p.watchPeriod())
	}
}

func (p *Peer) hasMoved() bool {
	in, w := &p.in, &p.watched
	filling := false
	for _, f := range in.arriving {
		filling = f.hasFilled() || filling
	}
	if filling {
		p.sendCredit(0) // the sender has no other way to know
	}
	_, drained := p.ep.Backlog()
	before := w.moves
	w.moves = in.frames + in.replies + in.credits + drained
	return filling || w.moves != before
}

// obstruction says why the peer must go, if it must. It then frees the peer's
// grant at once, so that no second peer is dropped for the same room.
func (p *Peer) obstruction() error {
	n := p.node
	if p.watched.still < n.cfg.StallTime {
		return nil
	}
	n.group.Lock()
	b := p.ask.budget
	var what string
	switch {
	case p.ask.granted && b.keepsWaiting(p) && b.unreceived+b.line[0].bytes <= b.limit:
		what = "a part of MaxBytes for its message"
		b.withdraw(&p.ask)
	case p.replies.charged > 0 && (n.outgoing.keepsWaiting(p) || n.outgoing.used > n.outgoing.limit):
		what = "a part of MaxBytes in what was sent to it"
	case p.stopsReceiver():
		what = "a goroutine in Reply"
	default:
		n.group.Unlock()
		return nil
	}
	n.unlockAndGrant(b)
	return fmt.Errorf("link: %w: it held %s, and moved nothing for the StallTime of %v while other peers waited: "+
		"it is stopped, or its network too slow", ucp.ErrPeerGone, what, n.cfg.StallTime)
}

// stopsReceiver reports that a Reply waits for this peer, and that since the last
// check no Recv has come for the other peers' messages. It needs the node's lock too.
func (p *Peer) stopsReceiver() bool {
	n, w := p.node, &p.watched
	before := w.received
	w.received = 0
	othersWait := n.ready.first != nil && (n.ready.first.of != p || n.ready.last.of != p)
	ownFault := p.answer.bytes == 0 // else the Reply waits for other peers
	if p.replies.open > 0 && ownFault && othersWait {
		w.received = n.received + 1
	}
	return w.received != 0 && w.received == before
}

func (w *watch) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}
