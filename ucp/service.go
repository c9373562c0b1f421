package ucp

import (
	"runtime"
	"time"

	"github.com/ucxrx/ucxrx/internal/evloop"
)

// When no goroutine polls a worker, it is armed and the loop watches its
// descriptor. Arming takes system calls, so a caller that leaves does not do
// it: it marks the worker unattended, and a timer arms it if nobody has come
// back. An armed worker has no timer.

const (
	// takeover is the timer's period.
	takeover = time.Millisecond
	// maxRetry is the period that it slows to while UCX cannot be armed.
	maxRetry = 8 * time.Millisecond
	// serviceRounds bounds one turn on the loop, which other workers share.
	serviceRounds = 64
)

// background is the part of a Worker that keeps it going without callers.
type background struct {
	ticker      *time.Timer
	ticking     bool
	unattended  bool   // UCX may have work that its descriptor will not signal
	polls       uint64 // by callers
	pollsAtTick uint64
	watching    bool // the one-shot watch is live
	queued      bool // resume is in the loop's task queue
	resume      func()
	paused      bool          // every queue is full
	stirred     bool          // there was traffic since the queues were last told
	busySince   time.Duration // when arming began to fail, or zero
}

func (w *Worker) startService() {
	w.resume = func() {
		w.lock()
		defer w.unlock()
		w.queued = false
		w.attend()
	}
	w.ticker = time.AfterFunc(takeover, w.onTick)
	w.ticking, w.unattended = true, true
}

// touch makes sure that the worker is serviced soon.
func (w *Worker) touch() {
	w.unattended = true
	if !w.ticking {
		w.tickIn(takeover)
	}
}

func (w *Worker) tickIn(d time.Duration) {
	w.ticking = true
	w.ticker.Reset(d)
}

func (w *Worker) onTick() {
	w.lock()
	defer w.unlock()
	w.ticking = false
	switch {
	case w.c == nil:
	case w.polls != w.pollsAtTick && w.unattended:
		w.pollsAtTick = w.polls
		w.tickIn(takeover)
		w.tellStirred()
	case w.unattended:
		w.oneProc = runtime.GOMAXPROCS(0) == 1
		w.service(nil)
	default:
		w.pollsAtTick = w.polls
	}
}

func (w *Worker) onReady(evloop.Events) {
	w.lock()
	defer w.unlock()
	w.watching = false
	w.attend()
}

// attend services the worker from the loop, unless a caller is at it.
func (w *Worker) attend() {
	switch {
	case w.c == nil:
	case w.driver != nil || w.unattended && w.polls != w.pollsAtTick && w.asleep == 0:
		w.touch()
	default:
		w.service(nil)
	}
}

func (w *Worker) tellStirred() {
	if w.stirred {
		w.stirred = false
		for _, q := range w.queues {
			q.stirred()
		}
	}
}

// service progresses the worker until it is quiet, and arms it. It stops early
// when the caller's own event fires, or when it has woken the only sleeper:
// that goroutine will most likely drive next.
func (w *Worker) service(own *event) {
	if w.c == nil {
		return
	}
	var seen uint64
	if own != nil {
		seen = own.fired
	}
	defer w.tellStirred()
	woken, refused := w.woken, 0
	var linger time.Duration
	for range serviceRounds {
		result := w.poll(linger, false)
		linger = 0
		switch {
		case own != nil && own.fired != seen, own == nil && w.woken != woken && w.asleep == 0:
			w.touch()
			return
		case result == pollStalled:
			w.unattended, w.busySince = false, 0
			return
		case result == pollActive:
			if w.spin > 0 && !w.crowded && w.woken == woken {
				linger = min(w.spin, pollSlice) // the rest of a large message is on its way
			}
		case w.arm():
			return
		default:
			if refused++; refused > 2 {
				w.retryLater()
				return
			}
		}
	}
	w.touch()
	if !w.queued {
		w.queued = w.context.loop.Post(w.resume)
	}
}

// arm asks UCX to signal its descriptor, and the loop to watch it.
func (w *Worker) arm() bool {
	if cArm(w.c) != statusOK {
		return false
	}
	if !w.watching {
		w.watching = w.watch.Modify(evloop.Read|evloop.OneShot) == nil // fails only during Close
	}
	w.unattended, w.busySince = false, 0
	w.clearWedge()
	return true
}

// retryLater polls by timer while UCX cannot be armed: a peer's shared-memory
// FIFO is full, which is never signalled, or our own is wedged.
func (w *Worker) retryLater() {
	t := now()
	if w.busySince == 0 || w.stirred {
		w.busySince = t
	}
	w.checkWedge(t)
	w.unattended, w.pollsAtTick = true, w.polls
	if !w.ticking {
		w.tickIn(min(max((t-w.busySince)/16, takeover), maxRetry))
	}
}
