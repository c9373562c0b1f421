package rxpool

import (
	"context"
	"fmt"
	"io"

	"github.com/ucxrx/ucxrx/ucp"
)

// Recv returns the next message, which the caller must Release. A Recv that
// ends with its context has consumed nothing.
//
// After a *LostError the pool goes on. After io.EOF (see Drain) or
// ucp.ErrClosed it is finished. While the worker is wedged, a waiting Recv
// returns ucp.ErrWedged about once a second.
func (p *Pool) Recv(ctx context.Context) (m Message, err error) {
	if err = ctx.Err(); err != nil {
		return m, err
	}
	p.mu.Lock()
	if !p.deliverable() {
		err = p.await(ctx, false)
	}
	if err != nil {
		p.mu.Unlock()
		return m, err
	}
	return p.takeAndUnlock()
}

// RecvBatch waits as Recv does, and then fills dst with the messages that have
// arrived. It returns messages or an error, never both. An empty dst returns
// at once.
func (p *Pool) RecvBatch(ctx context.Context, dst []Message) (n int, err error) {
	if err = ctx.Err(); err != nil || len(dst) == 0 {
		return 0, err
	}
	p.mu.Lock()
	if !p.deliverable() {
		if err = p.await(ctx, len(dst) > 1); err != nil {
			p.mu.Unlock()
			return 0, err
		}
	}
	if p.completed.first().err != nil {
		_, err = p.takeAndUnlock()
		return 0, err
	}
	for ; n < len(dst) && p.deliverable() && p.completed.first().err == nil; n++ {
		dst[n] = p.hold(p.completed.pop())
	}
	p.passOn()
	p.mu.Unlock()
	return n, nil
}

// TryRecv is Recv without the wait: it makes progress once, and reports false
// if there is no message then.
func (p *Pool) TryRecv() (Message, bool, error) {
	p.mu.Lock()
	if !p.deliverable() && p.state != closed {
		p.receiving++
		p.q.Poll()
		p.receiving--
	}
	if !p.deliverable() {
		defer p.mu.Unlock()
		return Message{}, false, p.idleError()
	}
	m, err := p.takeAndUnlock()
	return m, err == nil, err
}

func (p *Pool) deliverable() bool {
	return p.completed.n > 0 && (!p.cfg.Ordered || p.firstInTurn())
}

func (p *Pool) firstInTurn() bool {
	_, oldest := p.q.Posted()
	return p.completed.first().seq < oldest
}

// await returns nil when a completion is deliverable.
func (p *Pool) await(ctx context.Context, greedy bool) error {
	for !p.deliverable() {
		if err := p.idleError(); err != nil {
			return err
		}
		p.receiving++
		err := p.q.Wait(ctx, greedy)
		if p.receiving--; err != nil {
			p.passOn()
			return p.explain(err)
		}
	}
	return nil
}

// idleError is what a receive gets instead of waiting, if anything.
func (p *Pool) idleError() error {
	switch {
	case p.state == closed:
		return errClosed
	case p.state == draining:
		if arriving, _ := p.q.Posted(); arriving == 0 {
			p.q.Wake(true)
			return io.EOF
		}
	case p.trouble != nil:
		return p.retry()
	}
	return nil
}

// explain names the cause of a wait that the caller's own program made hopeless.
func (p *Pool) explain(err error) error {
	switch {
	case p.stats.Held >= p.cfg.Depth:
		return fmt.Errorf("rxpool: all descriptors are held (%d): Release a message, or raise Depth: %w", p.stats.Held, err)
	case p.waitingFor != 0:
		return fmt.Errorf("rxpool: no room for the next message within MaxBytes %d: Release a message, or raise it: %w",
			p.cfg.MaxBytes, err)
	}
	return err
}

// passOn wakes another receiver if there is something left for it.
func (p *Pool) passOn() {
	if p.completed.n > 0 || p.state == draining {
		p.q.Wake(false)
		p.signal()
	}
}

func (p *Pool) hold(d *descriptor) Message {
	p.stats.Received++
	p.stats.Held++
	p.stats.PeakHeld = max(p.stats.PeakHeld, p.stats.Held)
	return Message{d: d, gen: d.gen, tag: d.tag}
}

// takeAndUnlock unlocks because a loss may have to run the user's NextSize.
func (p *Pool) takeAndUnlock() (Message, error) {
	d := p.completed.pop()
	p.passOn()
	if d.err == nil {
		m := p.hold(d)
		p.mu.Unlock()
		return m, nil
	}
	p.stats.Lost++
	lost := &LostError{Tag: d.tag, Size: d.size, Err: d.err}
	grow, have := p.outgrown(d), p.stats.BufferSize
	if d.size > p.cfg.MaxSize {
		lost.Err = fmt.Errorf("%w: it is over MaxSize %d", ucp.ErrTruncated, p.cfg.MaxSize)
	}
	d.err = nil
	p.recycle(d)
	p.mu.Unlock()
	if grow {
		p.grow(have, lost)
	}
	return Message{}, lost
}
