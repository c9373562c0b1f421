package link

import (
	"context"
	"sync"
	"time"
)

// callContext is a handler's context. Most handlers never wait on theirs, so the
// channel and the timer, which would cost as much as the call, are made on demand.
type callContext struct {
	handlers *handlers
	deadline time.Time // the caller's, or zero

	mu    sync.Mutex // taken after any other
	err   error
	armed context.Context // nil until something waits
	stop  context.CancelFunc
}

func (c *callContext) Deadline() (time.Time, bool) {
	if outer, ok := c.handlers.ctx.Deadline(); ok && (c.deadline.IsZero() || outer.Before(c.deadline)) {
		return outer, true
	}
	return c.deadline, !c.deadline.IsZero()
}

func (c *callContext) Value(key any) any { return c.handlers.values.Value(key) }

func (c *callContext) Done() <-chan struct{} { return c.arm().Done() }

// AfterFunc spares each context that is derived from c a goroutine.
func (c *callContext) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.arm(), f) }

func (c *callContext) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.update()
	return c.err
}

func (c *callContext) update() {
	switch {
	case c.err != nil:
	case c.armed != nil:
		c.err = c.armed.Err()
	case hasPassed(c.deadline):
		c.err = context.DeadlineExceeded
	default:
		c.err = c.handlers.ctx.Err()
	}
}

func (c *callContext) arm() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.armed != nil:
	case c.deadline.IsZero():
		c.armed, c.stop = context.WithCancel(c.handlers.ctx)
	default:
		c.armed, c.stop = context.WithDeadline(c.handlers.ctx, c.deadline)
	}
	if c.err != nil {
		c.stop()
	}
	return c.armed
}

// end makes err the context's, unless it has ended.
func (c *callContext) end(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.armed != nil {
		c.update()
		c.stop()
	}
	if c.err == nil {
		c.err = err
	}
}
