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

// takeover is the least time that the timer leaves callers to come back. While
// they do, they put it off, to twice this. A test makes it endless, to show that
// no wake-up depends on it.
var takeover = time.Millisecond

const (
	// While UCX cannot be armed, the timer slows from minRetry to maxRetry.
	minRetry = 50 * time.Microsecond
	maxRetry = 8 * time.Millisecond
	// A worker whose timer was put off this often, with no arming between, is
	// busy. Unwatching it saves each TCP message a wake-up in the kernel.
	busyPutOffs = 3
	// Go preempts a goroutine after 10 ms, and its monitor thread then wakes
	// every 20 µs for a while, which costs a tenth of a shared core. So a busy
	// caller yields to Go's scheduler before that.
	breatheEvery = 4
	// serviceRounds bounds one turn on the loop, which other workers share.
	serviceRounds = 64
)

// background is the part of a Worker that keeps it going without callers.
type background struct {
	watch       *evloop.Watch
	timer       *evloop.Timer
	due         time.Duration // of the timer, or zero
	unattended  bool          // UCX may have work that its descriptor will not signal
	polls       uint64        // by callers
	pollsAtTick uint64
	putOffs     int
	watching    bool // the one-shot watch is live
	queued      bool // resume is in the loop's task queue
	resume      func()
	paused      bool          // every queue is full
	stirred     bool          // there was traffic since the queues were last told
	busySince   time.Duration // when arming began to fail, or zero
}

// startService fails only before the loop can have run anything.
func (w *Worker) startService(fd int) (err error) {
	w.resume = func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.queued = false
		w.attend()
	}
	if w.timer, err = w.context.loop.NewTimer(w.onTick); err != nil {
		return err
	}
	if w.watch, err = w.context.loop.Add(fd, evloop.OneShot, w.onReady); err != nil {
		w.timer.Close()
	}
	return err
}

// stopService needs the lock to be free. Afterwards only callers progress.
func (w *Worker) stopService() {
	w.mu.Lock()
	timer := w.timer
	w.timer = nil
	w.mu.Unlock()
	timer.Close()
	<-w.watch.Remove()
}

// touch makes sure that the worker is serviced soon.
func (w *Worker) touch() {
	w.unattended = true
	if w.due == 0 {
		w.tickIn(takeover)
	}
}

// visit is touch for a caller that is about to poll.
func (w *Worker) visit() {
	const lookEvery = 16 // spares most polls the clock
	w.touch()
	if w.polls++; w.polls%lookEvery == 0 {
		w.putOff(now())
	}
}

// putOff keeps the timer from firing under a busy caller, which costs it a
// tenth of its time.
func (w *Worker) putOff(t time.Duration) {
	if w.due-t < takeover {
		w.tickIn(2 * takeover)
		w.tellStirred()
		if w.putOffs++; w.putOffs == busyPutOffs {
			w.watch.Suspend()
			w.watching = false
		}
		w.breathe = w.putOffs%breatheEvery == 0
	}
}

func (w *Worker) tickIn(d time.Duration) {
	if w.timer != nil {
		w.due, w.pollsAtTick = now()+d, w.polls
		w.timer.Set(d)
	}
}

func (w *Worker) onTick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = 0
	switch {
	case !w.unattended:
	case w.polls != w.pollsAtTick:
		w.tickIn(takeover)
		w.tellStirred()
	default:
		w.oneProc = runtime.GOMAXPROCS(0) == 1
		w.service(nil)
	}
}

func (w *Worker) onReady(evloop.Events) {
	w.mu.Lock()
	defer w.mu.Unlock()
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
	woken, collected, refused := w.woken, w.collected, 0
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
			if w.spin > 0 && !w.crowded && w.collected == collected {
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
	// Plain verbs signal only what completes after the arming, and UCX does not
	// look for what came just before it.
	if w.context.hasVerbs && cProgress(w.c) > 0 {
		return false
	}
	if !w.watching {
		if w.watching = w.watch.Modify(evloop.Read|evloop.OneShot) == nil; !w.watching {
			return false // the timer polls instead
		}
	}
	w.unattended, w.busySince, w.putOffs = false, 0, 0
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
	w.unattended = true
	w.tickIn(min(max((t-w.busySince)/4, minRetry), maxRetry))
}
