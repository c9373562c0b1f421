package socket

import (
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/internal/recheck"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	// A frame that has begun must end, or grow by leastGrowth, within StallTime and resendTime.
	// That is the most that TLS sends as one record.
	leastGrowth = 16 << 10
	// resendTime is for TCP to repeat lost packets, however short StallTime is.
	resendTime  = 5 * time.Second
	guardPeriod = time.Second
)

// guard looks at a connection while it is in the middle of a frame, or has written bytes
// that the other host has not confirmed. It adds up its own periods, and reads no
// clock, so that a sleep of this whole process is not held against the peer.
type guard struct {
	timer recheck.Timer[Conn]

	bytes, steps uint64        // the reader's counts when the frame last moved
	still        time.Duration // how long ago that was
	silence      hostSilence
}

// startGuard does nothing if it is running.
func (c *Conn) startGuard() {
	g := &c.guard
	if g.timer.Scheduled() || c.stopped {
		return
	}
	g.moved(&c.in)
	g.timer.Schedule(guardPeriod, (*Conn).check, c)
}

func (g *guard) moved(r *reader) { g.bytes, g.steps, g.still = r.bytes, r.steps, 0 }

func (c *Conn) check() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return
	}
	g, r := &c.guard, &c.in
	g.still += guardPeriod
	if !r.inMidFrame() || r.steps != g.steps || r.bytes-g.bytes >= leastGrowth {
		g.moved(r)
	}
	var unconfirmed, silent bool
	c.driver.control(func(fd int) { unconfirmed, silent = g.silence.check(fd, guardPeriod) })
	switch {
	case silent:
		c.fail(fmt.Errorf("link: %w: its host has stopped answering over TCP: it is down, or the network is cut", ucp.ErrPeerGone))
	case g.still-resendTime >= c.network.StallTime:
		c.fail(fmt.Errorf("link: %w: it began a frame, and then sent under %d KiB in the StallTime of %v and %v more: "+
			"it is stopped, or its network too slow", ucp.ErrPeerGone, leastGrowth>>10, c.network.StallTime, resendTime))
	case unconfirmed || r.inMidFrame():
		g.timer.Schedule(guardPeriod, (*Conn).check, c)
	default:
		g.timer.Done()
	}
}
