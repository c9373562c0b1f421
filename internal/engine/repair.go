package engine

import (
	"time"

	"github.com/ucxrx/ucxrx/internal/recheck"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// A shared-memory sender that dies may leave a slot unpublished, or a message half sent. Package
// ucxfix mends both, after several looks at the worker's FIFO. This file says when to look.

const (
	// repairEvery is the time between looks while the worker is not armed, as a wedged one never is.
	repairEvery = 5 * time.Millisecond
	// repairAsleepEvery is that time for an armed worker with a message half arrived.
	repairAsleepEvery = 100 * time.Millisecond
)

// repairs is the part of a Worker that times the looks.
type repairs struct {
	next  time.Duration
	timer recheck.Timer[Worker]
}

// repair looks at the FIFO if that is due at time t.
func (w *Worker) repair(t time.Duration) {
	if t < w.repairs.next || w.c == nil {
		return
	}
	w.repairs.next = t + repairEvery
	if w.c.Repair() {
		w.wedge.clear()
		w.touch()
	}
}

// repairLater keeps the looks going once the worker is armed, if a message has half arrived.
func (w *Worker) repairLater() {
	if timer := &w.repairs.timer; !timer.Scheduled() && w.c.HasPartialMessages() {
		timer.Schedule(repairAsleepEvery, (*Worker).repairAsleep, w)
	}
}

func (w *Worker) repairAsleep() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.repairs.timer.Done()
	if !w.closing {
		w.repair(wait.Now())
		w.repairLater()
	}
}
