package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// keptOps is how many ops a worker keeps after a burst. Each takes about 600 bytes.
const keptOps = 1024

func (w *Worker) scheduleTrim() {
	if t := &w.ops; len(t.all) > keptOps && t.trim == nil {
		t.trim = time.AfterFunc(cacheIdle, w.trimOps)
	}
}

// trimOps frees the ops that no operation has needed for cacheIdle.
func (w *Worker) trimOps() {
	w.mu.Lock()
	t := &w.ops
	surplus := max(min(t.unused, len(t.all)-keptOps), 0)
	if surplus > 0 {
		t.drop(surplus)
	}
	t.unused, t.trim = len(t.free), nil
	w.scheduleTrim()
	w.mu.Unlock()
	if surplus > keptOps {
		trimHeapSoon()
	}
}

// drop destroys the newest n free ops, since a heap shrinks best from its end, and
// renumbers the others.
func (t *opTable) drop(n int) {
	slices.SortFunc(t.free, func(a, b *op) int { return b.c.ID() - a.c.ID() })
	for _, o := range t.free[:n] {
		t.all[o.c.ID()] = nil
		o.c.Destroy()
	}
	t.free = slices.Clone(t.free[n:])
	t.all = slices.Clone(slices.DeleteFunc(t.all, func(o *op) bool { return o == nil }))
	for id, o := range t.all {
		o.c.SetID(id)
	}
}

var heapTrimDue atomic.Bool

// trimHeapSoon follows the freeing of much C memory, which glibc would keep for
// each thread that has used it.
func trimHeapSoon() {
	if heapTrimDue.CompareAndSwap(false, true) {
		time.AfterFunc(cacheIdle, func() {
			heapTrimDue.Store(false)
			ucx.TrimHeap()
		})
	}
}
