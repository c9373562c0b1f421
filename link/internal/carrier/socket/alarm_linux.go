package socket

import (
	"sync"
	"time"

	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// alarm is one timer for the reminders of any number of sockets. They all have the same
// delay, so they are due in the order in which they were set.
type alarm struct {
	timer *evloop.Timer
	delay time.Duration

	mu  sync.Mutex // taken after any other
	set line.Line[reminder]
}

// reminder runs a function of a connection's on the loop, under the connection's lock.
type reminder struct {
	alarm *alarm
	conn  *Conn
	run   func()
	due   time.Duration // or zero; the connection's lock guards it

	// The alarm's lock guards these.
	spot line.Spot[reminder]
	at   time.Duration
}

func (a *alarm) open(loop *evloop.Loop, delay time.Duration) (err error) {
	a.delay = delay
	a.timer, err = loop.NewTimer(a.ring)
	return err
}

// isNear reports that r is not set, or has under half of its delay left.
func (r *reminder) isNear(now time.Duration) bool { return r.due-now < r.alarm.delay/2 }

// set puts r off, if it is set already. That costs less than its running.
func (r *reminder) set(now time.Duration) {
	a := r.alarm
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.set.First()
	r.due, r.at = now+a.delay, now+a.delay
	a.set.Remove(&r.spot)
	a.set.Push(&r.spot, r)
	if before == nil || before == r {
		a.timer.Set(a.set.First().at - now)
	}
}

// cancel may come too late to keep r from running.
func (r *reminder) cancel() {
	a := r.alarm
	a.mu.Lock()
	defer a.mu.Unlock()
	r.due = 0
	if r.spot.InLine() {
		a.set.Remove(&r.spot)
		if a.set.Empty() {
			a.timer.Stop()
		}
	}
}

func (a *alarm) ring() {
	for r := a.nextDue(); r != nil; r = a.nextDue() {
		r.conn.mu.Lock()
		r.due = 0
		if !r.conn.stopped {
			r.run()
		}
		r.conn.mu.Unlock()
	}
}

// nextDue gives nil once it has set the timer for the rest.
func (a *alarm) nextDue() *reminder {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := a.set.First()
	if r == nil {
		return nil
	}
	if left := r.at - wait.Now(); left > 0 {
		a.timer.Set(left)
		return nil
	}
	a.set.Remove(&r.spot)
	return r
}
