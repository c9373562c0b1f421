package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// calls is what this side has asked of a peer.
type calls struct {
	table[caller]
	sent uint64

	// Once the peer is closing, its program sees no calls but the first seen.
	refused  bool
	seen     uint64
	shutdown bool // and it has said so in a Shutdown
}

// call is an open Call.
type call = entry[caller]

type caller struct {
	deadline time.Time // zero unless the peer is to be told one
	enrolled bool
	reply    *frame
	waiter   wait.List
}

// Call sends data as Send does, and returns the peer's Reply, which the caller
// must Release. Any number of calls may be open. The peer learns ctx's deadline,
// and hears when ctx ends. A reply that comes after that is dropped and counted.
//
// If the peer answers with an error, that is a *RemoteError. If the peer goes,
// calls fail with its Err. The error includes ErrNotProcessed if the peer's
// program is known not to have seen the call. But ErrTooLarge does not, as it
// would come again, and neither do ctx's own error and the io.EOF of a Close,
// which programs compare with ==.
func (p *Peer) Call(ctx context.Context, tag uint32, data []byte) (Message, error) {
	reply, err := p.call(ctx, tag, engine.Content{Whole: data})
	return reply, keepComparable(ctx, err)
}

// CallParts is Call for a message in parts, as in SendParts.
func (p *Peer) CallParts(ctx context.Context, tag uint32, parts ...[]byte) (Message, error) {
	data, err := gather(parts)
	if err != nil {
		return Message{}, err
	}
	defer data.Done()
	reply, err := p.call(ctx, tag, data)
	return reply, keepComparable(ctx, err)
}

//nolint:errorlint // only the very values are compared by programs
func keepComparable(ctx context.Context, err error) error {
	if e, ok := err.(unseenError); ok && (e.cause == io.EOF || e.cause == ctx.Err()) {
		return e.cause
	}
	return err
}

// call gives an unseenError wherever that is true.
func (p *Peer) call(ctx context.Context, tag uint32, data engine.Content) (reply Message, err error) {
	if err = ctx.Err(); err != nil {
		return reply, unseenError{err}
	}
	deadline, timed := ctx.Deadline()
	mu := p.lock()
	c := p.calls.newEntry()
	if timed && p.knowsCalls {
		c.of.deadline = deadline
	}
	err = p.send(ctx, c, tag, data)
	for c.of.reply == nil && err == nil {
		err = p.awaitReply(ctx, c)
	}
	switch f := c.of.reply; {
	case f == nil:
		err = p.giveUp(ctx, c, err)
	case f.mem == nil || f.form != formPlain:
		err = failureIn(ctx, f)
		f.recycle()
	default:
		reply, err = Message{f: f, from: p, label: label{tag: tag}, place: place{gen: f.gen}}, nil
	}
	p.calls.finish(c)
	mu.Unlock()
	return reply, err
}

func (p *Peer) awaitReply(ctx context.Context, c *call) error {
	if p.calls.shutdown && p.calls.unseen(c) {
		return errShutdown
	}
	return p.await(ctx, &c.of.waiter)
}

// giveUp gives the result of a call that has no reply, and tells the peer if it may be at work on it.
func (p *Peer) giveUp(ctx context.Context, c *call, err error) error {
	err = p.afterFailure(ctx, err)
	switch {
	case !p.calls.unseen(c):
		p.cancel(c, err)
		return err
	case errors.Is(err, ErrTooLarge):
		return err
	case p.calls.shutdown && p.ended():
		return unseenError{fmt.Errorf("%w: %w", errShutdown, p.cause)}
	}
	return unseenError{err}
}

func (p *Peer) cancel(c *call, why error) {
	if !p.knowsCalls || p.cause != nil {
		return
	}
	form := formCancelled
	if errors.Is(why, context.DeadlineExceeded) {
		form = formExpired
	}
	p.signal(header{kind: kindCredit, seq: uint32(form), value: uint32(c.id)})
}

func (p *Peer) receiveReply(f *frame) {
	p.in.replies++
	p.traffic.received(1, len(f.data))
	if c := p.calls.waiting(f.value); c != nil {
		c.of.reply = f
		c.of.waiter.WakeOne()
		return
	}
	f.recycle()
	p.drop(func(d *Drops) { d.LateReplies++ })
}

// hearRefusal takes what a shutdown or goodbye note says about calls.
func (p *Peer) hearRefusal(n note) {
	if n.Seen == nil || p.calls.refused {
		return
	}
	p.calls.refused, p.calls.seen, p.calls.shutdown = true, *n.Seen, n.Shutdown
	p.spent.Store(true)
	p.wakeSenders()
	p.calls.wakeAll()
}

// enrol gives c its id, at the moment when it gets its place in the order.
func (t *calls) enrol(c *call) {
	c.of.enrolled = true
	t.insert(c, t.sent)
	t.sent++
}

func (t *calls) unseen(c *call) bool { return !c.of.enrolled || t.refused && c.id >= t.seen }

// waiting gives the call that has this id and no reply yet, or nil.
func (t *calls) waiting(id uint32) *call {
	if c := t.find(id); c != nil && c.of.reply == nil {
		return c
	}
	return nil
}

// finish takes back newEntry's result.
func (t *calls) finish(c *call) {
	if c.of.enrolled {
		t.remove(c)
	}
	t.free(c)
}

func (t *calls) wakeAll() {
	for c := range t.all() {
		c.of.waiter.WakeAll()
	}
}
