package compare

import (
	"cmp"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// handoff is the time in nanoseconds for a cache line to go from this process's CPU to another, or 0 if
// the two never ran together. Whatever interrupts them only adds time, so it takes the best of many batches.
func handoff(from, to int) (best float64) {
	const trips, batches, patience, over = 100, 20, 50 * time.Millisecond, -1
	var line atomic.Int64 // odd on its way out, and even on its way back
	bounce := func(parity int64, times int) {
		for n := line.Load(); times > 0 && n != over; n = line.Load() {
			if n&1 == parity && line.CompareAndSwap(n, n+1) {
				times--
			}
		}
	}
	defer time.AfterFunc(patience, func() { line.Store(over) }).Stop()
	back := make(chan struct{})
	defer func() { <-back }() // or the thread could undo a later Pin
	go func() {
		defer close(back)
		runtime.LockOSThread()
		defer runtime.UnlockOSThread() // or the thread would end, and with it any child that it has started
		moveThread(to)
		bounce(1, trips*batches-1) // the last trip needs no answer
		moveThread(from)
	}()
	for range batches {
		start := time.Now()
		bounce(0, trips)
		if each := float64(time.Since(start)) / (2 * trips); line.Load() != over {
			best = min(cmp.Or(best, each), each)
		}
	}
	return best
}

func moveThread(cpu int) {
	var only unix.CPUSet
	only.Set(cpu)
	_ = unix.SchedSetaffinity(0, &only) // the crew has been pinned to it already
}
