package ucx

import (
	"time"

	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/internal/wait"
)

const (
	// A burst begins with burstRun messages that follow each other about as fast as
	// they can be sent one by one, with nothing received between them.
	burstRun         = 8
	burstOverMemory  = burstRun * 3 * time.Microsecond
	burstOverNetwork = burstRun * 20 * time.Microsecond
	// holdTime is the longest that a burst's last pack waits for more.
	holdTime = 150 * time.Microsecond
)

// burst is what a connection knows of its sender's pace.
type burst struct {
	on     bool
	run    int           // messages in a row that were sent one by one
	began  time.Duration // of that run's second message
	frames int           // in the pack
	spot   line.Spot[Conn]
}

// inBurst counts a message that could be held back, and reports whether it should be.
func (c *Conn) inBurst() bool {
	b := &c.burst
	if b.on {
		return true
	}
	b.run++
	switch b.run {
	case 2: // a lone message reads no clock
		b.began = wait.Now()
	case burstRun:
		b.on, b.run = wait.Now()-b.began < c.burstTime(), 0
	}
	if b.on {
		c.lane.alarm.watch(c)
	}
	return b.on
}

func (c *Conn) burstTime() time.Duration {
	if c.ep.OverMemory() {
		return burstOverMemory
	}
	return burstOverNetwork
}

// Flush leaves the alarm set, which is cheaper if another burst follows.
func (c *Conn) Flush() {
	c.burst.on = false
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
	if a.due == 0 || alone && a.due-now < holdTime/3 {
		a.due = now + holdTime
		a.timer.Set(holdTime)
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
