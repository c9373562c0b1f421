//go:build linux && cgo && !ucxrx_noucx

package ucx

import (
	"time"

	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
)

// burst is the sender's pace, and what the connection holds back.
type burst struct {
	carrier.Burst
	frames int // in the pack
	spot   line.Spot[Conn]
}

// inBurst counts a message that could be held back, and reports whether it should be.
func (c *Conn) inBurst() bool {
	pace := carrier.PaceOverNetwork
	if c.ep.OverMemory() {
		pace = carrier.PaceOverMemory
	}
	if !c.burst.On && c.burst.Count(pace) {
		c.lane.alarm.watch(c)
	}
	return c.burst.On
}

// Flush leaves the alarm set, which is cheaper if another burst follows.
func (c *Conn) Flush() {
	c.burst.On = false
	c.sendHeld()
}

// alarm takes over from a sender that has left frames behind, in a pack or with UCX.
// The worker's own timer would come only after milliseconds.
type alarm struct {
	timer   *evloop.Timer
	due     time.Duration // or zero
	watched line.Line[Conn]
}

// watch sets the alarm. A busy sender puts it off, unless others depend on it too,
// because setting it costs less than its firing.
func (a *alarm) watch(c *Conn) {
	if c.stopped {
		return
	}
	if !c.burst.spot.InLine() {
		a.watched.Push(&c.burst.spot, c)
	}
	now, alone := wait.Now(), a.watched.First() == c && c.burst.spot.IsLast()
	if a.due == 0 || alone && a.due-now < carrier.HoldTime/3 {
		a.due = now + carrier.HoldTime
		a.timer.Set(carrier.HoldTime)
	}
}

func (a *alarm) forget(c *Conn) { a.watched.Remove(&c.burst.spot) }

func (l *lane) onAlarm() {
	a := &l.alarm
	a.due = 0
	pending := false
	for c := a.watched.First(); c != nil; c = a.watched.First() {
		c.Flush()
		a.forget(c)
		pending = pending || len(c.pending) > 0
	}
	if pending {
		l.slots.queue.Park()
	}
}
