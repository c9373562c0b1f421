package calls

import (
	"context"
	"sync"
	"time"
)

// Scope is what the contexts of one Handle share.
type Scope struct {
	ctx    context.Context
	values context.Context // ctx's, without its cause of ending
}

// NewScope gives a scope whose contexts end with ctx.
func NewScope(ctx context.Context) *Scope { return &Scope{ctx, context.WithoutCancel(ctx)} }

// NewContext gives the context for one call.
func (s *Scope) NewContext() *Context { return &Context{scope: s} }

// Context is a handler's context. Most handlers never wait on theirs, so the
// channel and the timer, which would cost as much as the call, are made on demand.
type Context struct {
	scope    *Scope
	deadline time.Time // the caller's, or zero

	mu    sync.Mutex // taken after any other
	err   error
	armed context.Context // nil until something waits
	stop  context.CancelFunc
}

// Deadline is the earlier of the caller's and the scope's.
func (c *Context) Deadline() (time.Time, bool) {
	if outer, ok := c.scope.ctx.Deadline(); ok && (c.deadline.IsZero() || outer.Before(c.deadline)) {
		return outer, true
	}
	return c.deadline, !c.deadline.IsZero()
}

// Value is the scope's.
func (c *Context) Value(key any) any { return c.scope.values.Value(key) }

// Done makes the channel and the timer.
func (c *Context) Done() <-chan struct{} { return c.arm().Done() }

// AfterFunc spares each context that is derived from c a goroutine.
func (c *Context) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.arm(), f) }

// Err works without the channel and the timer.
func (c *Context) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.update()
	return c.err
}

func (c *Context) update() {
	switch {
	case c.err != nil:
	case c.armed != nil:
		c.err = c.armed.Err()
	case HasPassed(c.deadline):
		c.err = context.DeadlineExceeded
	default:
		c.err = c.scope.ctx.Err()
	}
}

func (c *Context) arm() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.armed != nil:
	case c.deadline.IsZero():
		c.armed, c.stop = context.WithCancel(c.scope.ctx)
	default:
		c.armed, c.stop = context.WithDeadline(c.scope.ctx, c.deadline)
	}
	if c.err != nil {
		c.stop()
	}
	return c.armed
}

// End makes err the context's, unless it has ended.
func (c *Context) End(err error) {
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

// HasPassed is false for the zero deadline.
func HasPassed(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

// Expired is ctx.Err, without waiting for ctx's timer: whoever was given the
// deadline, such as a socket or a peer, may notice first.
func Expired(ctx context.Context) error {
	err := ctx.Err()
	if deadline, ok := ctx.Deadline(); err == nil && ok && HasPassed(deadline) {
		return context.DeadlineExceeded
	}
	return err
}
