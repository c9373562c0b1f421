package ucp

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"

	"github.com/ucxrx/ucxrx/internal/recvq"
)

func init() { recvq.Open = openQueue }

// queue implements recvq.Queue, whose comments apply. Its C half posts the
// offered slots as part of polling, so that a release needs no call into C.
type queue struct {
	w      *Worker
	c      *cQueue
	owner  recvq.Owner // nil once closed
	ready  event
	stuck  map[*cOp]struct{} // abandoned slots
	wedges uint64            // verdicts already reported
}

func openQueue(worker io.Closer, cfg recvq.Config, owner recvq.Owner) (recvq.Queue, error) {
	w, _ := worker.(*Worker)
	if w == nil {
		return nil, errors.New("worker is nil: get one from Context.NewWorker")
	}
	if err := (Filter{Tag(cfg.Tag), Tag(cfg.Mask)}).check(); err != nil {
		return nil, err
	}
	w.mu.Lock()
	if w.closing {
		w.mu.Unlock()
		return nil, errWorkerClosed
	}
	c := cQueueCreate()
	if c == nil {
		w.mu.Unlock()
		return nil, statusNoMemory
	}
	c.worker, c.tag, c.mask, c.most = w.c, cUint64(cfg.Tag), cUint64(cfg.Mask), math.MaxUint64
	if cfg.Sized {
		c.sized = 1
	}
	c.next, w.c.queues = w.c.queues, c
	q := &queue{w: w, c: c, owner: owner, stuck: make(map[*cOp]struct{})}
	w.queues = append(w.queues, q)
	w.touch()
	return q, nil
}

func (q *queue) Mutex() *recvq.Mutex { return &q.w.mu }

func (q *queue) NewSlot(id, size int) (recvq.Slot, []byte, error) {
	mem, err := mapMemory(size)
	if err != nil {
		return nil, nil, err
	}
	c := cOpCreate(q.w.c, id)
	if c == nil {
		cUnmap(mem)
		return nil, nil, statusNoMemory
	}
	c.queue, c.data, c.capacity = q.c, cData(mem), cSize(size)
	return recvq.Slot(c), mem, nil
}

func slotMemory(c *cOp) []byte { return goBytes(c.data, max(int(c.capacity), 1)) }

func (q *queue) Trim(s recvq.Slot, keep int) {
	mem, page := slotMemory((*cOp)(s)), os.Getpagesize()
	if keep = (keep + page - 1) / page * page; keep < len(mem) {
		cTrim(mem[keep:])
	}
}

func (q *queue) Free(s recvq.Slot) {
	cUnmap(slotMemory((*cOp)(s)))
	cOpDestroy((*cOp)(s))
}

func (q *queue) Offer(s recvq.Slot) {
	c := (*cOp)(s)
	c.next, q.c.spare = q.c.spare, c
	q.changed()
}

// changed gets the queue looked at: by its waiter at once, if a message is
// waiting for a slot, and otherwise by whoever polls next.
func (q *queue) changed() {
	w := q.w
	if q.c.blocked != 0 && w.driver == nil {
		w.fire(&q.ready, false)
	}
	w.touch()
}

func (q *queue) SetWindow(n int) {
	if q.c.window = cInt32(n); int(q.c.posted) > 4*n {
		cQueueWithdraw(q.c) // or messages would go round all the cold buffers first
	}
}

func (q *queue) Accept(least, most int) {
	q.c.least, q.c.most, q.c.unfit = cSize(least), cSize(most), unfitNo
	q.changed()
}

func (q *queue) Withdraw(take func(id int)) {
	if q.c.posted > 0 {
		cQueueWithdraw(q.c)
	}
	c := q.c.spare
	for q.c.spare = nil; c != nil; {
		id := int(c.id)
		c = c.next
		take(id)
	}
}

func (q *queue) Posted() (n int, oldest uint64) {
	if q.c.oldest == nil {
		return 0, math.MaxUint64
	}
	return int(q.c.posted), uint64(q.c.oldest.seq)
}

func (q *queue) NextSeq() uint64 { return uint64(q.c.next_seq) }

func (q *queue) AbandonOldest() int {
	c := q.c.oldest
	cQueueUnlist(c)
	c.abandoned = 1
	q.stuck[c] = struct{}{}
	return int(c.id)
}

func (q *queue) Stop() { q.c.sized, q.c.window = 0, 0 }

func (q *queue) Poll() {
	q.c.wanted++
	q.w.visit()
	q.w.poll(0, false)
	q.c.wanted--
}

func (q *queue) Wait(ctx context.Context, greedy bool) error {
	w := q.w
	if w.wedged && q.wedges != w.wedges {
		q.wedges = w.wedges
		return errWedged
	}
	wedges := w.wedges
	q.c.wanted++
	err := w.await(ctx, &q.ready, greedy)
	if q.owner != nil {
		q.c.wanted--
	}
	if w.wedges != wedges {
		q.wedges = wedges // every goroutine that was waiting gets the news
	}
	return err
}

func (q *queue) Park() {
	if w := q.w; w.driver == nil && w.unattended {
		w.service(nil)
	}
}

func (q *queue) Wake(all bool) { q.w.fire(&q.ready, all) }
func (q *queue) Paused() bool  { return q.w.paused }

func (q *queue) stirred() {
	if q.owner != nil {
		q.owner.Stirred()
	}
}

func (q *queue) shut() {
	if q.owner != nil {
		q.owner.Shut()
	}
}

func (q *queue) collect() {
	if q.owner == nil {
		q.collectClosed()
		return
	}
	if c := q.c.done.head; c != nil {
		for q.c.done.head = nil; c != nil; {
			done := c
			c = c.next
			var err error
			if done.status != cInt32(statusOK) {
				err = status(done.status).recvError()
			}
			if len(q.stuck) > 0 {
				delete(q.stuck, done)
			}
			q.owner.Harvest(int(done.id), uint64(done.seq), uint64(done.tag), int(done.length), err)
		}
		q.w.fire(&q.ready, false)
	}
	if q.c.unfit == unfitNew {
		q.c.unfit = unfitTold
		q.owner.Unfit(int(q.c.unfit_size))
	}
}

func (q *queue) collectClosed() {
	for q.c.done.head != nil {
		done := q.c.done.head
		q.c.done.head = done.next
		delete(q.stuck, done)
		q.Free(recvq.Slot(done))
	}
	q.reap()
}

func (q *queue) Close() {
	for q.c.oldest != nil {
		q.AbandonOldest()
	}
	link := &q.w.c.queues
	for *link != q.c {
		link = &(*link).next
	}
	*link = q.c.next
	q.owner = nil
	q.w.fire(&q.ready, true)
	q.w.touch() // it may have been paused for this queue
	q.reap()
}

// reap destroys a closed queue once UCX has no slot of it.
func (q *queue) reap() {
	if len(q.stuck) == 0 {
		q.w.queues = slices.DeleteFunc(q.w.queues, func(other *queue) bool { return other == q })
		q.destroy()
	}
}

func (q *queue) destroy() {
	for c := range q.stuck {
		q.Free(recvq.Slot(c))
	}
	cQueueDestroy(q.c)
	q.c, q.stuck = nil, nil
}
