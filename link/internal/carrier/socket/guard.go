package socket

import (
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/ucp"
)

// A frame that has begun must end, or grow by leastGrowth, within twice StallTime.
// That is the most that TLS sends as one record.
const leastGrowth = 16 << 10

// guard looks at a connection while it is in the middle of a frame, or has written bytes
// that the other host has not confirmed. It adds up its own periods, and reads no
// clock, so that a sleep of this whole process is not held against the peer.
type guard struct {
	timer   *time.Timer
	running bool

	bytes, steps uint64        // the reader's, when the frame last moved
	still        time.Duration // since then
	silence      hostSilence
}

func (g *guard) stop() {
	if g.timer != nil {
		g.timer.Stop()
	}
}

func (n *Network) guardPeriod() time.Duration {
	return max(min(time.Second, n.StallTime/2), time.Millisecond)
}

// startGuard does nothing if it is running.
func (c *Conn) startGuard() {
	g := &c.guard
	if g.running || c.stopped {
		return
	}
	g.running = true
	g.moved(&c.in)
	if g.timer == nil {
		g.timer = time.AfterFunc(c.network.guardPeriod(), c.check)
	} else {
		g.timer.Reset(c.network.guardPeriod())
	}
}

func (g *guard) moved(r *reader) { g.bytes, g.steps, g.still = r.bytes, r.steps, 0 }

func (c *Conn) check() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return
	}
	g, r, period := &c.guard, &c.in, c.network.guardPeriod()
	g.still += period
	if !r.inMidFrame() || r.steps != g.steps || r.bytes-g.bytes >= leastGrowth {
		g.moved(r)
	}
	var unconfirmed, silent bool
	c.driver.control(func(fd int) { unconfirmed, silent = g.silence.check(fd, period) })
	switch {
	case silent:
		c.fail(fmt.Errorf("link: %w: its host has stopped answering over TCP: it is down, or the network is cut", ucp.ErrPeerGone))
	case g.still/2 >= c.network.StallTime:
		c.fail(fmt.Errorf("link: %w: it began a frame, and then sent under %d KiB in twice the StallTime of %v: "+
			"it is stopped, or its network too slow", ucp.ErrPeerGone, leastGrowth>>10, c.network.StallTime))
	case unconfirmed || r.inMidFrame():
		g.timer.Reset(period)
	default:
		g.running = false
	}
}
