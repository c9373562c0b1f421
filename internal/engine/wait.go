package engine

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// The goroutine that waits drives the worker, because handing a message from one goroutine to
// another costs more than the message, and milliseconds when the cores are busy. One goroutine
// polls at a time; the others sleep until it, or the background loop, has their result.

// waiting is the part of a Worker that its waiters share.
type waiting struct {
	driving    bool // a goroutine is polling
	collecting bool
	stalled    bool // every queue was full at the last poll
	hadTraffic bool // since the queues were last told
	yieldDue   bool // to Go's scheduler
	oneProc    bool // GOMAXPROCS is 1: no other goroutine runs unless we yield
	yielders   int  // goroutines that have yielded, and will poll again
	waiters    int  // goroutines in Await
	spinner    wait.Spinner
	absence    wait.Absence
	sleepers   wait.Sleepers
}

// PollAlone may come before Wait. If no other goroutine waits on the worker, it polls for about
// a round trip over shared memory. It keeps the lock and the core, so it needs no taking of turns.
func (q *Queue) PollAlone(mode ucx.Mode) {
	const roundTrip = 2 * time.Microsecond
	w := q.w
	if w.waiters > 0 || w.yieldDue || !w.spinner.Allowed() || w.spinner.Crowded() {
		return
	}
	q.AddWaiters(1)
	w.visit()
	if w.progress(roundTrip, mode) > 0 {
		w.spinner.Succeed()
	}
	q.AddWaiters(-1)
}

// Wait is Worker.Await for Receivers. It also fails when it has news of a wedge.
func (q *Queue) Wait(ctx context.Context, mode ucx.Mode) error {
	w := q.w
	verdicts := w.wedge.verdicts
	if w.wedge.wedged && q.verdicts != verdicts {
		q.verdicts = verdicts
		return errWedged
	}
	q.AddWaiters(1)
	err := w.Await(ctx, &q.Receivers, mode)
	if !q.closed {
		q.AddWaiters(-1)
	}
	if w.wedge.verdicts != verdicts {
		q.verdicts = verdicts // every goroutine that was waiting gets the news
	}
	if err != nil {
		return w.explainWait(err)
	}
	return nil
}

// Await drives the worker, or sleeps, until list is woken or ctx ends. The caller
// holds the lock. It is dropped meanwhile, so callers check their condition again.
func (w *Worker) Await(ctx context.Context, list *wait.List, mode ucx.Mode) (err error) {
	seen := list.Wakes()
	w.waiters++
	w.absence.End()
	if w.admitDriver() {
		w.spinner.Restart()
		list.SetPolled(true)
		for again := true; again; {
			again = w.turn(list, w.spinner.Slice(), mode) && ctx.Err() == nil
		}
		list.SetPolled(false)
	}
	if list.Wakes() == seen {
		err = w.sleep(ctx, list)
	}
	w.waiters--
	w.leave()
	return err
}

// admitDriver decides whether a new waiter polls. One may take the place of a
// goroutine that has yielded, unless more are queued: a yielder polls for them all.
func (w *Worker) admitDriver() bool {
	if w.driving || w.yielders > 1 || w.yielders == 1 && w.sleepers.Waking() > 0 {
		return false
	}
	if w.spinner.Allowed() {
		return true
	}
	w.spinner.Skip(wait.Now())
	return false
}

// turn polls for up to slice, and reports whether list's waiter should poll again.
func (w *Worker) turn(list *wait.List, slice time.Duration, mode ucx.Mode) bool {
	seen := list.Wakes()
	if w.yieldDue || w.othersWoken() {
		w.yieldToGoroutines()
		slice = 0
	}
	if w.c == nil || w.driving || list.Wakes() != seen {
		return false
	}
	w.visit()
	events := w.progress(slice, mode)
	if list.Wakes() != seen {
		w.spinner.Succeed()
		return false
	}
	return events != ucx.Stalled && w.pause(events, slice) && list.Wakes() == seen
}

// progress runs UCX, and hands out the results. Besides it, only a small send runs UCX: see afterSend.
func (w *Worker) progress(spin time.Duration, mode ucx.Mode) (events int) {
	events = w.c.Poll(spin, mode, w.mu.Wanted())
	w.stalled = events == ucx.Stalled
	if events > 0 {
		w.hadTraffic = true
	}
	if w.c.HasNews() {
		w.collect()
	}
	return events
}

// collect is not entered twice: news that comes during it makes it go round again.
func (w *Worker) collect() {
	if w.collecting {
		return
	}
	w.collecting = true
	for w.c.HasNews() {
		if news := w.c.TakeNews(); news != ucx.Traffic {
			w.collectOthers(news)
		}
		for _, q := range w.queues {
			if q.HasNews() {
				q.owner.Collect()
			}
		}
	}
	w.collecting = false
	w.collections++
}

// collectOthers takes the news that is not a queue's.
func (w *Worker) collectOthers(news ucx.News) {
	if news&ucx.Greeting != 0 {
		w.takeGreetings()
	}
	if news&ucx.Failure != 0 {
		w.endFailedEndpoints()
	}
	for c := w.c.NextDone(); c != nil; c = w.c.NextDone() {
		w.finishOp(c)
	}
	if news&ucx.Request != 0 {
		w.wakeListeners()
	}
}

func (w *Worker) wakeListeners() {
	for _, l := range w.listeners {
		if l.c.HasRequests() {
			l.arrived.WakeAll()
		}
	}
}

// pause lets others have the lock or the core between two polls, and reports
// whether polling is still worth it.
func (w *Worker) pause(events int, slice time.Duration) bool {
	t := wait.Now()
	w.putOffTimer(t)
	next := wait.PollAgain
	if events > 0 {
		w.spinner.Restart()
	} else {
		next = w.spinner.AfterSilence(t, slice)
	}
	if w.oneProc && !w.spinner.Crowded() && (events > 0 || next == wait.YieldCore) {
		w.yieldDue = true
	}
	w.driving = true
	if next == wait.YieldCore {
		w.mu.Unlock()
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		took := wait.Now() - t
		w.mu.Lock()
		next = w.spinner.AfterYield(took)
	}
	w.mu.GiveWay()
	w.driving = false
	return next != wait.GoToSleep
}

// othersWoken reports goroutines that are most likely queued behind this one.
func (w *Worker) othersWoken() bool {
	return w.sleepers.Waking() > 0 || w.group != nil && w.group.Sleepers.Waking() > 0
}

func (w *Worker) othersAsleep() bool {
	return w.sleepers.Asleep() > 0 || w.group != nil && w.group.Sleepers.Asleep() > 0
}

func (w *Worker) hasDriver() bool { return w.driving || w.yielders > 0 }

// yieldToGoroutines leaves the driver's place open, since one of them may want it.
func (w *Worker) yieldToGoroutines() {
	w.yieldDue = false
	w.yielders++
	w.mu.Unlock()
	runtime.Gosched()
	w.mu.Lock()
	w.yielders--
}

// sleep hands the worker to the loop, unless it has a driver or is there already.
func (w *Worker) sleep(ctx context.Context, list *wait.List) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	seen := list.Wakes()
	if !w.hasDriver() && (w.unattended || w.stalled) {
		w.service(list)
	}
	if list.Wakes() != seen {
		return nil
	}
	return w.sleepers.Sleep(ctx, &w.mu, list)
}

// leave makes sure that those who sleep are not left without a driver for long.
func (w *Worker) leave() {
	if !w.unattended {
		return
	}
	w.enterGroup()
	if w.othersAsleep() && !w.hasDriver() && w.sleepers.Waking() == 0 {
		if !w.absence.Short() || w.spinner.Limit() < 0 {
			w.service(nil)
		}
		w.absence.Begin()
	}
}
