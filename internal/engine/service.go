package engine

import (
	"runtime"
	"time"

	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// When no goroutine polls a worker, it is armed and the loop watches its
// descriptor. Arming takes system calls, so a caller that leaves does not do
// it: it marks the worker unattended, and a timer arms it if nobody has come
// back. An armed worker has no timer.

// Takeover is the least time that the timer leaves callers to come back. While
// they do, they put it off, to twice this. A test makes it endless, to show that
// no wake-up depends on it.
var Takeover = time.Millisecond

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
	putOffsPerYield = 4
	// serviceRounds bounds one turn on the loop, which other workers share.
	serviceRounds = 64
)

// background is the part of a Worker that keeps it going without callers.
type background struct {
	unattended  bool          // UCX may have work that its descriptor will not signal
	due         time.Duration // of the timer, or zero
	polls       uint64        // by callers
	pollsSeen   uint64        // when the loop last looked
	collections uint64
	putOffs     int
	watch       *evloop.Watch
	timer       *evloop.Timer
	watching    bool // the one-shot watch is live
	queued      bool // resume is in the loop's task queue
	resume      func()
	busySince   time.Duration // when arming began to fail, or zero
}

// startService fails only before the loop can have run anything.
func (w *Worker) startService(fd int) (err error) {
	w.runHelp = w.help
	w.resume = w.forLoop(func() {
		w.queued = false
		w.attend()
	})
	onReady := w.forLoop(func() {
		w.watching = false
		w.attend()
	})
	w.timer, err = w.context.loop.NewTimer(w.forLoop(w.onTimer))
	if err != nil {
		return err
	}
	w.watch, err = w.context.loop.Add(fd, evloop.OneShot, func(evloop.Events) { onReady() })
	if err != nil {
		w.timer.Close()
	}
	return err
}

// forLoop makes a handler run under the worker's lock. The loop serves other
// workers too, so a goroutine does any waiting for it, even past stopService.
func (w *Worker) forLoop(handler func()) func() {
	whenFree := func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		handler()
	}
	return func() {
		if !w.mu.TryLock() {
			go whenFree()
			return
		}
		defer w.mu.Unlock()
		handler()
	}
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
		w.setTimer(Takeover)
	}
}

// visit is touch for a caller that is about to poll.
func (w *Worker) visit() {
	const lookEvery = 16 // spares most polls the clock
	w.polls++
	if w.polls%lookEvery == 0 || !w.unattended {
		w.keepTimerAhead()
	}
}

func (w *Worker) keepTimerAhead() {
	if w.unattended {
		w.putOffTimer(wait.Now())
	} else {
		w.touch()
	}
}

// putOffTimer keeps the timer from firing under a busy caller, which costs it a
// tenth of its time.
func (w *Worker) putOffTimer(t time.Duration) {
	if w.due-t >= Takeover {
		return
	}
	w.setTimer(2 * Takeover)
	w.repair(t)
	w.reportTraffic()
	w.putOffs++
	if w.putOffs == busyPutOffs {
		w.watch.Suspend()
		w.watching = false
	}
	if w.putOffs%putOffsPerYield == 0 {
		w.yieldDue = true
	}
}

func (w *Worker) setTimer(d time.Duration) {
	if w.timer != nil {
		w.due, w.pollsSeen = wait.Now()+d, w.polls
		w.timer.Set(d)
	}
}

func (w *Worker) onTimer() {
	w.due = 0
	w.repair(wait.Now())
	switch {
	case !w.unattended:
	case w.polls != w.pollsSeen:
		w.setTimer(Takeover)
		w.reportTraffic()
	default:
		w.oneProc = runtime.GOMAXPROCS(0) == 1
		w.service(nil)
	}
}

// attend services the worker from the loop, unless a caller is at it.
func (w *Worker) attend() {
	if w.hasDriver() || w.polls != w.pollsSeen && !w.othersAsleep() {
		w.touch()
	} else {
		w.service(nil)
	}
}

func (w *Worker) reportTraffic() {
	if !w.hadTraffic || w.c == nil {
		return
	}
	w.hadTraffic = false
	w.wedge.movePing()
	w.watchSockets()
	for _, q := range w.queues {
		q.owner.Traffic()
	}
	if w.c.TakeStarved() {
		w.reportLoss(errStarved)
	}
}

// park hands the worker to the loop now, unless a goroutine is driving it.
func (w *Worker) park() {
	if !w.hasDriver() && w.unattended {
		w.service(nil)
	}
}

// service progresses the worker until it is quiet, and arms it. It stops early
// when own, the caller's list, is woken.
func (w *Worker) service(own *wait.List) {
	if w.c == nil {
		return
	}
	if own == nil {
		own = new(wait.List)
	}
	seen, collections, refusals, start := own.Wakes(), w.collections, 0, wait.Now()
	w.serving = true
	defer func() {
		w.serving = false
		w.reportTraffic()
		if w.collections != collections {
			w.spinner.AfterSleep(start)
		}
	}()
	w.pollsSeen = w.polls
	var linger time.Duration
	for range serviceRounds {
		events := w.progress(linger, ucx.First)
		lingered := linger > 0
		linger = 0
		switch {
		case own.Wakes() != seen:
			w.touch()
			return
		case events == ucx.Stalled:
			w.markAttended()
			return
		case events > 0 && w.mu.Wanted().Load() != 0:
			w.resumeSoon()
			return
		case events > 0 && w.collections == collections:
			linger = w.spinner.Slice() // the rest of a large message is on its way
		case events > 0 || lingered: // which may have left a large message to wait for its turn
		case w.arm():
			return
		case refusals == 2:
			w.retryLater()
			return
		default:
			refusals++
		}
	}
	w.resumeSoon()
}

func (w *Worker) resumeSoon() {
	w.touch()
	if !w.queued {
		w.queued = w.context.loop.Post(w.resume)
	}
}

// arm asks UCX to signal its descriptor, and the loop to watch it.
func (w *Worker) arm() bool {
	if w.c.Arm() != ucx.OK {
		return false
	}
	// Plain verbs signal only what completes after the arming, and UCX does not
	// look for what came just before it.
	if w.context.hasVerbs && w.progress(0, ucx.Forced) > 0 {
		return false
	}
	if !w.watching && w.watch.Modify(evloop.Read|evloop.OneShot) != nil {
		return false // the timer polls instead
	}
	w.watching, w.putOffs = true, 0
	w.markAttended()
	w.wedge.clear()
	w.repairLater()
	return true
}

// markAttended stops the timer, whose firing would cost as much as a message.
func (w *Worker) markAttended() {
	if w.due != 0 && w.timer != nil {
		w.timer.Stop()
	}
	w.unattended, w.due, w.busySince = false, 0, 0
}

// retryLater polls by timer while UCX cannot be armed: a peer's shared-memory
// FIFO is full, which is never signalled, or our own is wedged.
func (w *Worker) retryLater() {
	t := wait.Now()
	if w.busySince == 0 || w.hadTraffic {
		w.busySince = t
	}
	w.checkWedge(t)
	w.unattended = true
	w.setTimer(min(max((t-w.busySince)/4, minRetry), maxRetry))
}
