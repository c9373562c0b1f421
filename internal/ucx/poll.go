package ucx

// #include <stdlib.h>
// #include "ucx.h"
import "C"

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"
)

// Mode says when a Poll ends.
type Mode int32

// The modes.
const (
	First  Mode = C.RX_FIRST  // at the first news
	Gather Mode = C.RX_GATHER // when no more follows at once
	Forced Mode = C.RX_FORCED // after progress, even if every queue is full
)

// Stalled is Poll's result while every queue is full and nothing else is pending.
const Stalled = C.RX_STALLED

// Poll posts the offered slots and progresses, for up to spin or until contended
// is not zero. It returns how many events there were, or Stalled.
func (w *Worker) Poll(spin time.Duration, mode Mode, contended *atomic.Int32) int {
	flag := (*C.int32_t)(unsafe.Pointer(contended))
	C.rx_poll(C.uintptr_t(uintptr(unsafe.Pointer(w))), C.int64_t(spin), C.int(mode), flag)
	return int(w.polled)
}

// News is a set of the kinds of thing that have happened on a worker.
type News uint32

// The kinds of news. One more, that NextDone has an operation, needs no name: asking NextDone is as quick.
const (
	Traffic  News = C.RX_NEWS_TRAFFIC  // the queues may have something
	Failure  News = C.RX_NEWS_FAILURE  // an endpoint has failed
	Greeting News = C.RX_NEWS_GREETING // an endpoint has got its peer's greeting
	Request  News = C.RX_NEWS_REQUEST  // a listener has got a request
)

// HasNews reports whether TakeNews has any.
func (w *Worker) HasNews() bool { return w.news != 0 }

// TakeNews gives what has happened since the last call.
func (w *Worker) TakeNews() News {
	news := w.news
	w.news = 0
	return News(news)
}

// NextDone takes the oldest ended operation that is no slot, or gives nil.
func (w *Worker) NextDone() *Op { return pop(&w.done.head) }

func pop(list **C.rx_op) *Op {
	op := *list
	if op != nil {
		*list = op.next
	}
	return (*Op)(op)
}

// Op is one operation: a send, a flush or a receive. A queue's is called a slot.
type Op C.rx_op

func (o *Op) c() *C.rx_op         { return (*C.rx_op)(o) }
func (o *Op) handle() C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(o))) }

// ID is the number that the op was made with.
func (o *Op) ID() int { return int(o.id) }

// SetID renumbers an op.
func (o *Op) SetID(id int) { o.id = C.int32_t(id) }

// Status is the result of an ended op.
func (o *Op) Status() Status { return Status(o.status) }

// Message gives the tag and true size of what an ended receive has matched.
func (o *Op) Message() (tag uint64, size int) { return uint64(o.tag), int(o.length) }

// MatchedSize is how much of its memory a slot's half-arrived message can fill.
func (o *Op) MatchedSize() int { return int(C.rx_matched_size(o.c())) }

// Seq rises in the order in which a queue's slots were matched.
func (o *Op) Seq() uint64 { return uint64(o.seq) }

// SetMemory gives a slot mapped memory to receive into.
func (o *Op) SetMemory(p []byte) { o.data, o.capacity = cData(p), C.size_t(len(p)) }

// Memory is what SetMemory set.
func (o *Op) Memory() []byte { return goBytes(o.data, int(o.capacity)) }

// Destroy frees the op, and not its memory.
func (o *Op) Destroy() { C.rx_op_destroy(o.c()) }

// Queue posts slots for one filter, as part of polling, so that offering one
// needs no call into C.
type Queue C.rx_queue

// NewQueue returns nil without memory. A sized queue looks at a message's size
// before it posts a slot: see Accept and TakeUnfit.
func (w *Worker) NewQueue(tag, mask uint64, sized bool) *Queue {
	q := (*C.rx_queue)(C.calloc(1, C.sizeof_rx_queue))
	if q != nil {
		*q = C.rx_queue{
			next: w.queues, worker: w.c(), tag: C.uint64_t(tag), mask: C.uint64_t(mask), ahead_mask: C.uint64_t(mask),
			most: math.MaxUint64, sized: C.bool(sized),
		}
		q.end = &q.oldest
		w.queues = q
	}
	return (*Queue)(q)
}

// NewSlot returns nil without memory.
func (q *Queue) NewSlot(id int) *Op {
	o := (*Worker)(q.worker).NewOp(id)
	if o != nil {
		o.queue = (*C.rx_queue)(q)
	}
	return o
}

// Push makes a slot a spare one, and reports whether a message waits for a slot. The last one
// pushed is posted first.
func (q *Queue) Push(o *Op) bool {
	o.next, q.spare = q.spare, (*C.rx_op)(o)
	return bool(q.blocked)
}

// NextSpare takes back the slot that would be posted next, or gives nil.
func (q *Queue) NextSpare() *Op { return pop(&q.spare) }

// NextDone takes the oldest filled slot, or gives nil.
func (q *Queue) NextDone() *Op { return pop(&q.done.head) }

// HasNews reports whether NextDone or TakeUnfit has something.
func (q *Queue) HasNews() bool { return q.done.head != nil || q.unfit == C.RX_UNFIT_NEW }

// Overflow counts the events that the worker has taken in while the queue was full.
func (q *Queue) Overflow() uint64 { return uint64(q.overflow) }

// Waiters counts the goroutines that wait for the queue's messages. For them, those under way must move on.
func (q *Queue) Waiters() int { return int(q.wanted) }

// AddWaiters changes that count.
func (q *Queue) AddWaiters(n int) { q.wanted += C.int32_t(n) }

// SetWindow sets how many slots are posted ahead of their messages. The others
// are posted when a message is waiting.
func (q *Queue) SetWindow(n int) { q.window = C.int32_t(n) }

// SetAheadMask narrows the filter of the slots that are posted ahead.
func (q *Queue) SetAheadMask(mask uint64) { q.ahead_mask = C.uint64_t(mask) }

// Accept sets the sizes that a sized queue's spare slots take.
func (q *Queue) Accept(least, most int) {
	q.least, q.most, q.unfit = C.size_t(least), C.size_t(most), C.RX_UNFIT_NO
}

// TakeUnfit gives the tag and size of a waiting message that fits no spare slot. It does
// so once, until Accept or Post.
func (q *Queue) TakeUnfit() (tag uint64, size int, ok bool) {
	if q.unfit != C.RX_UNFIT_NEW {
		return 0, 0, false
	}
	q.unfit = C.RX_UNFIT_TOLD
	return uint64(q.unfit_tag), int(q.unfit_size), true
}

// Post gives a slot to the message that TakeUnfit has just reported.
func (q *Queue) Post(o *Op) { C.rx_queue_post(o.handle()) }

// Withdraw makes spares of the posted slots that no message has matched.
func (q *Queue) Withdraw() { C.rx_queue_withdraw((*C.rx_queue)(q)) }

// Posted counts the slots that are with UCX and not abandoned.
func (q *Queue) Posted() int { return int(q.posted) }

// OldestSeq is the Seq of the oldest of those, or else of the next to be posted.
func (q *Queue) OldestSeq() uint64 {
	if q.oldest == nil {
		return q.NextSeq()
	}
	return uint64(q.oldest.seq)
}

// NextSeq is the Seq of the next slot to be posted.
func (q *Queue) NextSeq() uint64 { return uint64(q.next_seq) }

// AbandonOldest stops counting the oldest posted slot. NextDone still gives it
// if it ever completes.
func (q *Queue) AbandonOldest() *Op {
	o := q.oldest
	C.rx_queue_unlist(o)
	o.abandoned = true
	return (*Op)(o)
}

// Stop says that no more slots will come.
func (q *Queue) Stop() { q.sized, q.window = false, 0 }

// Detach takes the queue out of its worker's polls.
func (q *Queue) Detach() {
	link := &q.worker.queues
	for *link != (*C.rx_queue)(q) {
		link = &(*link).next
	}
	*link = q.next
}

// Destroy comes after Detach, once UCX has no slot of the queue.
func (q *Queue) Destroy() { C.free(unsafe.Pointer(q)) }
