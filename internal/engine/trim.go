package engine

import (
	"sync/atomic"
	"time"

	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

var heapTrimDue atomic.Bool

// trimHeapSoon follows the freeing of much C memory, which glibc would keep for
// each thread that has used it.
func trimHeapSoon() {
	if heapTrimDue.CompareAndSwap(false, true) {
		time.AfterFunc(recycle.Idle, func() {
			heapTrimDue.Store(false)
			ucx.TrimHeap()
		})
	}
}
