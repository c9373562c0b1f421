package engine

import (
	"slices"

	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// Queue receives the messages that match one filter. A slot is a buffer and the
// receive that fills it: the owner offers slots, and takes them back filled.
// Every method needs the worker's lock.
type Queue struct {
	*ucx.Queue
	Receivers wait.List
	// FreeMemory takes the memory of the slots that outlive Close. At first it unmaps.
	FreeMemory func([]byte)

	w        *Worker
	owner    Owner
	closed   bool
	stuck    map[*ucx.Op]struct{} // abandoned slots
	verdicts uint64               // wedges already reported
}

// Owner is told what happens to a queue. Its functions run under the lock, on
// whichever goroutine progresses the worker, and must not block.
type Owner struct {
	Collect func()      // NextDone or TakeUnfit has something
	Traffic func()      // something has arrived; at most about once a millisecond
	Loss    func(error) // messages may have been dropped before they were matched
	Close   func()      // the worker is closing, so the owner must Close the queue
}

// NewQueue is ucx.Worker's. The caller holds the lock.
func (w *Worker) NewQueue(tag, mask uint64, sized bool, owner Owner) (*Queue, error) {
	if err := checkFilter(tag, mask); err != nil {
		return nil, err
	}
	if w.context == nil {
		return nil, errZeroWorker
	}
	if w.closing {
		return nil, errWorkerClosed
	}
	c := w.c.NewQueue(tag, mask, sized)
	if c == nil {
		return nil, ucx.NoMemory
	}
	q := &Queue{Queue: c, FreeMemory: ucx.Unmap, w: w, owner: owner, stuck: make(map[*ucx.Op]struct{})}
	w.queues = append(w.queues, q)
	w.touch()
	return q, nil
}

// Offer gives the queue a slot. The last one offered is posted first.
func (q *Queue) Offer(slot *ucx.Op) {
	if q.Push(slot) || q.w.stalled {
		q.unblock()
	}
}

// unblock gets a message that is waiting for a slot looked at again, by a
// receiver if there is one. Any later message signals by itself.
func (q *Queue) unblock() {
	if !q.w.hasDriver() {
		q.Receivers.WakeOne()
	}
	q.w.touch()
}

// Abandon stops counting the oldest posted slot. If NextDone gives it after
// all, the owner calls Reclaim.
func (q *Queue) Abandon() *ucx.Op {
	slot := q.AbandonOldest()
	q.stuck[slot] = struct{}{}
	return slot
}

// Reclaim undoes Abandon.
func (q *Queue) Reclaim(slot *ucx.Op) { delete(q.stuck, slot) }

// Poll makes progress once, without waiting.
func (q *Queue) Poll() {
	q.AddWaiters(1)
	q.w.visit()
	q.w.progress(0, ucx.First)
	q.AddWaiters(-1)
}

// Settle takes in what has arrived, without waiting.
func (q *Queue) Settle() { q.w.settle() }

// Park hands the worker to the loop now, unless a goroutine is driving it.
func (q *Queue) Park() { q.w.park() }

// Stalled reports whether the worker is left alone for want of room.
func (q *Queue) Stalled() bool { return q.w.stalled }

// Close comes after the owner has taken back the spare slots. The queue keeps
// those that are still with UCX, and frees them when it can.
func (q *Queue) Close() {
	for q.Posted() > 0 {
		q.Abandon()
	}
	q.Detach()
	q.closed = true
	q.owner = Owner{Collect: q.freeEnded, Traffic: func() {}, Loss: func(error) {}, Close: func() {}}
	q.Receivers.WakeAll()
	q.w.touch() // it may have been stalled for this queue
	q.freeEnded()
}

// freeEnded destroys a closed queue once UCX has no slot of it.
func (q *Queue) freeEnded() {
	for slot := q.NextDone(); slot != nil; slot = q.NextDone() {
		q.Reclaim(slot)
		q.freeSlot(slot)
	}
	if len(q.stuck) == 0 {
		// The list is copied, since collect may be going through it.
		q.w.queues = slices.DeleteFunc(slices.Clone(q.w.queues), func(other *Queue) bool { return other == q })
		q.destroy()
	}
}

func (q *Queue) destroy() {
	for slot := range q.stuck {
		q.freeSlot(slot)
	}
	q.Destroy()
	q.Queue, q.stuck = nil, nil
}

// freeSlot frees a slot that is with its owner, and its memory.
func (q *Queue) freeSlot(slot *ucx.Op) {
	if mem := slot.Memory(); len(mem) > 0 {
		q.FreeMemory(mem)
	}
	slot.Destroy()
}
