package link

import (
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/internal/recheck"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/ucp"
)

// watchdog looks at a peer while that may hold something: a part of the budget for a message
// that it has offered, or a goroutine that waits in Reply. The peer is dropped if it moves
// nothing for StallTime, or too little for paceStalls times as long, while another peer
// waits for that.
type watchdog struct {
	timer recheck.Timer[Peer]
	stall flow.Stall
	pace  flow.Pace
}

const paceStalls = 4

func (n *Node) watchPeriod() time.Duration {
	return max(min(50*time.Millisecond, n.cfg.StallTime/4), time.Millisecond)
}

// watch needs the peer's lock.
func (p *Peer) watch() {
	w := &p.watchdog
	if w.timer.Scheduled() || p.conn.ended() {
		return
	}
	w.stall, w.pace = flow.Stall{}, flow.Pace{}
	w.timer.Schedule(p.node.watchPeriod(), (*Peer).check, p)
}

// check runs for one peer at a time, so that no second one is dropped for the same room.
func (p *Peer) check() {
	n, w := p.node, &p.watchdog
	n.judging.Lock()
	defer n.judging.Unlock()
	defer p.lock().Unlock()
	what := n.heldBy(p)
	if lapse := n.lapseOf(p, what != ""); what != "" && lapse != "" {
		p.end(failed, fmt.Errorf("link: %w: it held %s, and moved %s the StallTime of %v while other peers waited: "+
			"it is stopped, or its network too slow", ucp.ErrPeerGone, what, lapse, n.cfg.StallTime))
	}
	w.timer.Done()
	if !p.conn.ended() && (p.requests.Answers() > 0 || len(p.arrivals.byRoute) > 0) {
		w.timer.Schedule(n.watchPeriod(), (*Peer).check, p)
	}
}

// lapseOf comes once in each period, and names the limit that p is past, if any.
func (n *Node) lapseOf(p *Peer, inTheWay bool) string {
	w := &p.watchdog
	still := w.stall.Check(n.watchPeriod())
	slow := w.pace.Check(n.watchPeriod(), p.mover.Pulled+p.out.sent.bytes, inTheWay)
	switch {
	case still >= n.cfg.StallTime:
		return "nothing for"
	case slow/paceStalls >= n.cfg.StallTime:
		return fmt.Sprintf("under %d KiB in %d times", flow.LeastPace>>10, paceStalls)
	}
	return ""
}

// heldBy names what other peers are waiting for, if p has it.
func (n *Node) heldBy(p *Peer) string {
	n.group.Lock()
	defer n.group.Unlock()
	for _, a := range p.arrivals.byRoute {
		if n.budget.Obstructs(&a.room) {
			return "a part of MaxBytes for its message"
		}
	}
	othersWait := !n.ready.Empty() && (n.ready.First() != p || !p.inbox.ready.IsLast())
	if p.watchdog.stall.Starves(othersWait && p.requests.Answers() > 0, n.taken) {
		return "a goroutine in Reply"
	}
	return ""
}
