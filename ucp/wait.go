package ucp

import (
	"context"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The goroutine that waits drives the worker, because handing a message from
// one goroutine to another costs more than the message. One goroutine polls at
// a time; the others sleep until it, or the background loop, has their result.

const (
	defaultSpin = 200 * time.Microsecond
	// pollSlice is how long one call into C polls before Go looks at the context.
	pollSlice = 20 * time.Microsecond
	// A yield that takes longer than sharedCore ran another thread, most likely
	// the peer. One that takes longer than hoggedCore ran one that does not yield.
	sharedCore = 1500 * time.Nanosecond
	hoggedCore = time.Millisecond
	// After freeMisses spins in a row that found nothing, more and more waits,
	// up to 1<<maxMisses, sleep at once.
	freeMisses = 3
	maxMisses  = 8
	// A goroutine that stays away this long is worth the system calls of
	// handing the worker to the loop, if others are asleep.
	longAbsence = 20 * time.Microsecond
)

var epoch = time.Now()

func now() time.Duration { return time.Since(epoch) }

// event is something to wait for, under the worker's lock.
type event struct {
	fired    uint64
	sleepers []*sleeper
}

type sleeper struct{ wake chan struct{} }

// waiting is the part of a Worker that its waiters share.
type waiting struct {
	spin     time.Duration
	adaptive bool
	misses   int  // spins in a row that found nothing
	skips    int  // waits that will not spin
	breathe  bool // see breatheEvery
	crowded  bool // the core is shared: yield at once
	oneProc  bool // GOMAXPROCS is 1: no other goroutine runs unless we yield

	driver    *event // what the polling goroutine waits for
	asleep    int
	woken     uint64
	collected uint64
	idle      []*sleeper
	leftAt    time.Duration // when a driver last left others asleep
	cameBack  bool          // and it returned soon
}

func (s *waiting) setSpin(spin time.Duration) {
	s.spin, s.adaptive, s.oneProc = spin, spin == 0, runtime.GOMAXPROCS(0) == 1
	if s.adaptive {
		s.spin = defaultSpin
	}
}

// fire ends the waits on e: all, or the one that is cheapest to end.
func (w *Worker) fire(e *event, all bool) {
	if e.fired++; len(e.sleepers) > 0 {
		w.wake(e, all)
	}
}

func (w *Worker) wake(e *event, all bool) {
	for n := len(e.sleepers); n > 0 && (all || w.driver != e); n-- {
		e.sleepers[n-1].wake <- struct{}{}
		e.sleepers = e.sleepers[:n-1]
		w.asleep--
		w.woken++
		if !all {
			return
		}
	}
}

// await drives the worker, or sleeps, until e fires or ctx ends. It drops the
// lock meanwhile, so callers check their condition again.
func (w *Worker) await(ctx context.Context, e *event, greedy bool) error {
	seen := e.fired
	if w.leftAt != 0 {
		w.cameBack, w.leftAt = now()-w.leftAt < longAbsence, 0
	}
	if w.driver == nil && w.spin > 0 {
		if w.skips > 0 {
			w.skips--
		} else {
			w.drive(ctx, e, greedy)
		}
	}
	var err error
	if e.fired == seen {
		err = w.rest(ctx, e)
	}
	if w.asleep > 0 && w.unattended && w.driver == nil {
		if !w.cameBack || w.spin < 0 {
			w.service(nil)
		}
		w.leftAt = now()
	}
	return err
}

// poll runs UCX once, for up to spin, and hands out the results.
func (w *Worker) poll(spin time.Duration, greedy bool) (result int) {
	result = cPoll(w.c, int64(spin), greedy, unsafe.Pointer(&w.mu.Wanted))
	w.paused = result == pollStalled
	w.stirred = w.stirred || result == pollActive
	if w.c.news != 0 {
		w.collect()
	}
	return result
}

func (w *Worker) collect() {
	w.c.news = 0
	w.collected++
	if w.c.done.head != nil {
		w.collectOps()
	}
	for i := len(w.queues) - 1; i >= 0; i-- { // a closed queue may remove itself
		w.queues[i].collect()
	}
	for _, l := range w.listeners {
		if l.c.waiting > 0 {
			w.fire(&l.arrived, true)
		}
	}
}

// drive polls until e fires, ctx ends or the worker has been silent for Spin.
func (w *Worker) drive(ctx context.Context, e *event, greedy bool) {
	seen := e.fired
	var giveUp time.Duration
	for w.c != nil && w.driver == nil && e.fired == seen {
		slice, woken := min(pollSlice, w.spin), w.woken
		if w.crowded {
			slice = 0
		}
		w.visit()
		if w.breathe {
			w.breathe = false
			w.mu.Unlock()
			runtime.Gosched()
			w.mu.Lock()
			continue
		}
		w.driver = e
		result := w.poll(slice, greedy)
		if e.fired != seen || result == pollStalled || ctx.Err() != nil {
			if w.driver = nil; e.fired != seen {
				w.misses = 0
			}
			return
		}
		t := now()
		w.putOff(t)
		switch {
		case result == pollActive || giveUp == 0:
			giveUp = t + w.spin - min(w.spin, slice)
		case t >= giveUp:
			w.driver = nil
			w.missed(1)
			return
		}
		switch {
		case w.woken != woken || w.oneProc && !w.crowded:
			// The goroutine just woken is queued behind this one, and may want to drive.
			w.driver = nil
			w.mu.Unlock()
			runtime.Gosched()
			w.mu.Lock()
			if w.oneProc && result != pollActive && w.yieldCore() {
				return
			}
		case w.mu.Wanted.Load() != 0:
			w.mu.GiveWay()
			w.driver = nil
		default:
			hogged := result != pollActive && w.yieldCore()
			if w.driver = nil; hogged {
				return
			}
		}
	}
}

// yieldCore lets a peer on the same core run, and reports whether polling has
// become pointless: a thread that sleeps gets the core back sooner from a hog.
func (w *Worker) yieldCore() (hogged bool) {
	w.mu.Unlock()
	start := now()
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	took := now() - start
	w.mu.Lock()
	w.crowded = took > sharedCore
	if took > hoggedCore && w.adaptive {
		w.missed(freeMisses)
		return true
	}
	return false
}

func (w *Worker) missed(n int) {
	if w.misses = min(w.misses+n, freeMisses+maxMisses); w.adaptive && w.misses > freeMisses {
		w.skips = 1 << (w.misses - freeMisses)
	}
}

// rest hands the worker to the loop and sleeps until e fires or ctx ends.
func (w *Worker) rest(ctx context.Context, e *event) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if seen := e.fired; w.driver == nil {
		if w.service(e); e.fired != seen {
			return nil
		}
	}
	return w.sleep(ctx, e)
}

func (w *Worker) sleep(ctx context.Context, e *event) error {
	var s *sleeper
	if n := len(w.idle); n > 0 {
		s, w.idle = w.idle[n-1], w.idle[:n-1]
	} else {
		s = &sleeper{wake: make(chan struct{}, 1)}
	}
	e.sleepers = append(e.sleepers, s)
	w.asleep++
	w.mu.Unlock()
	var err error
	select {
	case <-s.wake:
		w.mu.Lock()
	case <-ctx.Done():
		w.mu.Lock()
		if i := slices.Index(e.sleepers, s); i >= 0 {
			e.sleepers = slices.Delete(e.sleepers, i, i+1)
			w.asleep--
			err = ctx.Err()
		} else {
			<-s.wake // woken meanwhile, and the wake-up must not be lost
		}
	}
	w.idle = append(w.idle, s)
	return err
}
