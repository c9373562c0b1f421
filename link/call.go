package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/calls"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// call is an open Call or Stream, at its caller.
type call = calls.Entry[caller]

type caller struct {
	deadline time.Time // or zero
	stream   *Stream   // or nil
	waiter   wait.List

	answered bool
	reply    Message
	failure  error // in place of a reply
}

// Call sends data as Send does, and returns the peer's Reply, which the caller
// must Release. Any number of calls may be open. The peer learns ctx's deadline,
// and hears when ctx ends. A reply that comes after that is dropped and counted.
//
// If the peer answers with an error, that is a *RemoteError. If the peer goes,
// calls fail with its Err. The error includes ErrNotProcessed if the peer's
// program is known not to have seen the call, but for ErrTooLarge, which would
// come again. So test these errors with errors.Is.
func (p *Peer) Call(ctx context.Context, tag uint32, data []byte) (Message, error) {
	return p.CallParts(ctx, tag, data)
}

// CallParts is Call for a message in parts, as in SendParts.
func (p *Peer) CallParts(ctx context.Context, tag uint32, parts ...[]byte) (reply Message, err error) {
	if err = ctx.Err(); err != nil {
		return reply, unseenError{err}
	}
	deadline, _ := ctx.Deadline()
	mu := p.lock()
	open := &p.out.calls
	c := open.New()
	c.Of.deadline = deadline
	err = p.out.send(ctx, wire.Call.With(tag), c, parts)
	for !c.Of.answered && err == nil {
		if open.ShuttingDown() && open.Unseen(c) {
			err = errShutdown
		} else {
			err = p.conn.await(ctx, &c.Of.waiter)
		}
	}
	reply, err = p.conclude(ctx, c, err)
	mu.Unlock()
	reply.label.tag = tag
	return reply, err
}

// conclude ends c with its answer. If it has none, err says why it is given up.
func (p *Peer) conclude(ctx context.Context, c *call, err error) (reply Message, _ error) {
	switch {
	case !c.Of.answered:
		err = p.giveUp(ctx, c, err)
	case c.Of.failure != nil: // a handler whose deadline has passed may be quicker than the caller's own timer
		err = cmp.Or(calls.Expired(ctx), c.Of.failure)
	default:
		reply, err = c.Of.reply, nil
	}
	p.out.calls.Finish(c)
	return reply, err
}

// giveUp gives the result of a call that has no answer, and tells the peer if it may be at work on it.
func (p *Peer) giveUp(ctx context.Context, c *call, err error) error {
	open := &p.out.calls
	switch err = p.afterFailure(ctx, err); {
	case !open.Unseen(c):
		kind := wire.Cancel
		if errors.Is(err, context.DeadlineExceeded) {
			kind = wire.Expire
		}
		p.out.signal(kind.With(c.ID()))
		p.arrivals.declineReply(c.ID())
		return err
	case errors.Is(err, ErrTooLarge):
		return err
	case open.ShuttingDown() && p.conn.ended():
		return unseenError{fmt.Errorf("%w: %w", errShutdown, p.conn.cause)}
	}
	return unseenError{err}
}

// hearAnswer takes a reply, which is then the call's to release, or a failure.
func (p *Peer) hearAnswer(id uint32, reply Message, failure error) {
	p.answered = true
	c := p.out.calls.Find(id)
	if c == nil || c.Of.answered {
		reply.releaseLocked()
		p.drop(func(d *Drops) { d.LateReplies++ })
		return
	}
	c.Of.answered, c.Of.reply, c.Of.failure = true, reply, failure
	c.Of.waiter.WakeOne()
	if s := c.Of.stream; s != nil {
		s.end(ErrStreamEnded)
	}
}

// hearRefusal learns which calls the peer's program will never see.
func (p *Peer) hearRefusal(seen uint64, shutdown bool) {
	open := &p.out.calls
	open.Refuse(seen, shutdown)
	p.spent.Store(true)
	p.out.wakeAll()
	for c := range open.All() {
		c.Of.waiter.WakeAll()
		if s := c.Of.stream; s != nil && open.Unseen(c) {
			s.end(unseenError{errShutdown})
		}
	}
}
