package link

import (
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/ucp"
)

// watchdog looks at a peer while that may hold something: a part of the budget for a message
// that it has offered, or a goroutine that waits in Reply. The peer is dropped if it moves
// nothing for StallTime while another peer waits for that.
type watchdog struct {
	timer   *time.Timer
	running bool
	stall   flow.Stall
}

func (w *watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

func (n *Node) watchPeriod() time.Duration {
	return max(min(50*time.Millisecond, n.cfg.StallTime/4), time.Millisecond)
}

// watch needs the peer's lock.
func (p *Peer) watch() {
	w := &p.watchdog
	if w.running || p.conn.ended() {
		return
	}
	w.running, w.stall = true, flow.Stall{}
	if w.timer == nil {
		w.timer = time.AfterFunc(p.node.watchPeriod(), p.check)
	} else {
		w.timer.Reset(p.node.watchPeriod())
	}
}

// check runs for one peer at a time, so that no second one is dropped for the same room.
func (p *Peer) check() {
	n, w := p.node, &p.watchdog
	n.judging.Lock()
	defer n.judging.Unlock()
	defer p.lock().Unlock()
	if w.stall.Check(n.watchPeriod()) >= n.cfg.StallTime {
		if what := n.heldBy(p); what != "" {
			p.end(failed, fmt.Errorf("link: %w: it held %s, and moved nothing for the StallTime of %v while other peers waited: "+
				"it is stopped, or its network too slow", ucp.ErrPeerGone, what, n.cfg.StallTime))
		}
	}
	w.running = !p.conn.ended() && (p.requests.Answers() > 0 || len(p.arrivals.byRoute) > 0)
	if w.running {
		w.timer.Reset(n.watchPeriod())
	}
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
