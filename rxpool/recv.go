package rxpool

import (
	"context"

	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/ucp"
)

// This file is a message's way through the pool: collect puts its descriptor in
// the FIFO, Recv takes it out, and Release offers it to the queue again.

// Message is a received message, still in the pool's buffer. It is a small
// value; its copies are the same message. The zero Message is empty.
type Message struct {
	d   *descriptor
	gen uint64
	tag ucp.Tag
}

// Tag is the tag that the sender gave.
func (m Message) Tag() ucp.Tag { return m.tag }

// Bytes is the message's content, which the holder may also change. It is valid
// until Release, even if the pool is closed. Bytes panics after Release.
func (m Message) Bytes() []byte {
	if m.d == nil {
		return nil
	}
	if m.d.gen != m.gen {
		panic("rxpool: Message.Bytes after Release: copy what you need before releasing")
	}
	return m.d.mem[:m.d.size:m.d.size]
}

// fifo is the completed descriptors, linked by next. The pool's mutex guards it.
type fifo struct {
	first, last *descriptor
	n           int
}

func (f *fifo) push(d *descriptor) {
	d.next = nil
	if f.first == nil {
		f.first = d
	} else {
		f.last.next = d
	}
	f.last = d
	f.n++
}

// pushInOrder puts d ahead of those that were matched after it.
func (f *fifo) pushInOrder(d *descriptor) {
	if f.first == nil || f.last.slot.Seq() < d.slot.Seq() {
		f.push(d)
		return
	}
	place := &f.first
	for (*place).slot.Seq() < d.slot.Seq() {
		place = &(*place).next
	}
	d.next, *place = *place, d
	f.n++
}

func (f *fifo) pop() *descriptor {
	d := f.first
	f.first = d.next
	f.n--
	return d
}

// collect takes what the queue has, on whichever goroutine has polled.
func (p *Pool) collect() {
	for slot := p.q.NextDone(); slot != nil; slot = p.q.NextDone() {
		d := p.descriptors[slot.ID()]
		tag, size := slot.Message()
		d.tag, d.size = ucp.Tag(tag), size
		if size > d.usualSize || size < p.windowFrom || size > p.windowTo || slot.Status() != ucx.OK {
			p.noteUnusual(d)
		}
		if p.cfg.Ordered {
			p.completed.pushInOrder(d)
		} else {
			p.completed.push(d)
		}
	}
	p.stats.PeakQueued = max(p.stats.PeakQueued, p.completed.n)
	_, size, unfit := p.q.TakeUnfit()
	if unfit {
		p.unfit(size)
	}
	p.passOn()
}

// passOn wakes a receiver if there is something for it.
func (p *Pool) passOn() {
	if p.completed.n > 0 || p.state == draining {
		p.wakeOne()
	}
}

func (p *Pool) wakeOne() {
	p.q.Receivers.WakeOne()
	if p.watched && p.q.Waiters() == 0 {
		p.signal()
	}
}

// Recv returns the next message, which the caller must Release. A Recv that
// ends with its context has consumed nothing.
//
// After a *LostError the pool goes on. After io.EOF (see Drain) or
// ucp.ErrClosed it is finished. While the worker is wedged, a waiting Recv
// returns ucp.ErrWedged about once a second.
func (p *Pool) Recv(ctx context.Context) (Message, error) {
	if err := ctx.Err(); err != nil {
		return Message{}, err
	}
	p.mu.Lock()
	if p.completed.n == 0 && p.healthy() {
		p.q.PollAlone(ucx.First)
	}
	for !p.deliverable() {
		if err := p.wait(ctx, ucx.First); err != nil {
			p.mu.Unlock()
			return Message{}, err
		}
	}
	d := p.completed.pop()
	p.passOn()
	if d.err != nil {
		return Message{}, p.reportLossAndUnlock(d)
	}
	m := p.hold(d)
	p.mu.Unlock()
	return m, nil
}

// RecvBatch waits as Recv does, and then fills dst with the messages that have
// arrived. It returns messages or an error, never both. An empty dst returns
// at once. ReleaseBatch is the fastest way to give them back.
func (p *Pool) RecvBatch(ctx context.Context, dst []Message) (n int, err error) {
	if err = ctx.Err(); err != nil || len(dst) == 0 {
		return 0, err
	}
	p.mu.Lock()
	if p.completed.n == 0 && p.healthy() {
		p.q.PollAlone(ucx.Gather)
	}
	for !p.deliverable() {
		if err := p.wait(ctx, ucx.Gather); err != nil {
			p.mu.Unlock()
			return 0, err
		}
	}
	return p.takeAndUnlock(dst)
}

// TryRecv is Recv without the wait: it makes progress once, and reports false
// if there is no message then.
func (p *Pool) TryRecv() (Message, bool, error) {
	p.mu.Lock()
	if !p.deliverable() && p.state != closed {
		p.q.Poll()
	}
	if !p.deliverable() {
		defer p.mu.Unlock()
		p.passOn()
		return Message{}, false, p.idleError()
	}
	var one [1]Message
	n, err := p.takeAndUnlock(one[:])
	return one[0], n == 1, err
}

func (p *Pool) deliverable() bool {
	d := p.completed.first
	return d != nil && (!p.cfg.Ordered || d.slot.Seq() < p.q.OldestSeq())
}

// wait drops the lock, so its callers look at the FIFO again.
func (p *Pool) wait(ctx context.Context, mode ucx.Mode) error {
	if err := p.idleError(); err != nil {
		p.passOn()
		return err
	}
	if err := p.q.Wait(ctx, mode); err != nil {
		p.passOn()
		return p.explain(err)
	}
	return nil
}

func (p *Pool) takeAndUnlock(dst []Message) (n int, err error) {
	if d := p.completed.first; d.err != nil {
		p.completed.pop()
		p.passOn()
		return 0, p.reportLossAndUnlock(d)
	}
	for ; n < len(dst) && p.deliverable() && p.completed.first.err == nil; n++ {
		dst[n] = p.hold(p.completed.pop())
	}
	p.passOn()
	p.mu.Unlock()
	return n, nil
}

func (p *Pool) hold(d *descriptor) Message {
	p.stats.Received++
	p.stats.Held++
	p.stats.PeakHeld = max(p.stats.PeakHeld, p.stats.Held)
	return Message{d: d, gen: d.gen, tag: d.tag}
}

// Release gives the buffer back to the pool. A second Release does nothing.
func (m Message) Release() {
	if m.d == nil {
		return
	}
	p := m.d.pool
	p.mu.Lock()
	if p.takeBack(m) {
		p.recycle(m.d)
	}
	p.mu.Unlock()
}

// ReleaseBatch is Release for each message. It is faster for those of a RecvBatch,
// since it locks their pool once.
func ReleaseBatch(messages []Message) {
	for len(messages) > 0 {
		n := 1
		if d := messages[0].d; d != nil {
			n = d.pool.releaseOwn(messages)
		}
		messages = messages[n:]
	}
}

// releaseOwn releases messages up to the first that is not the pool's, and gives their number.
func (p *Pool) releaseOwn(messages []Message) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, m := range messages {
		if m.d == nil || m.d.pool != p {
			return i
		}
		if p.takeBack(m) {
			p.recycle(m.d)
		}
	}
	return len(messages)
}

// takeBack ends m, and reports false if a Release has done so before.
func (p *Pool) takeBack(m Message) bool {
	if m.d.gen != m.gen {
		return false
	}
	m.d.gen++
	p.stats.Held--
	return true
}

// recycle takes back a descriptor that is in use: offered, queued or held.
func (p *Pool) recycle(d *descriptor) {
	if len(d.mem) == p.offerSize && p.inUse <= p.cfg.Depth {
		p.q.Offer(d.slot)
	} else {
		p.retire(d)
	}
}
