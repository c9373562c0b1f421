package grpclink

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// The balancer's picker chooses each call's server once, here. That server's session then
// decides the path.

// view is what a call needs to choose. It never changes, but is replaced.
type view struct {
	state     connectivity.State
	picker    *sharedPicker // nil while our balancer has none
	http2Only bool
	replaced  chan struct{}
}

type views struct {
	mu     sync.Mutex
	latest atomic.Pointer[view]
}

func (all *views) update(change func(*view)) {
	all.mu.Lock()
	defer all.mu.Unlock()
	var next view
	if last := all.latest.Load(); last != nil {
		next = *last
		defer close(last.replaced)
	}
	change(&next)
	next.replaced = make(chan struct{})
	all.latest.Store(&next)
}

var (
	// errUseHTTP2 is the result of a call, or of a step of one, that grpc-go is to make instead.
	errUseHTTP2 = errors.New("grpclink: the call goes over HTTP/2")
	// errNotYet has a call wait for the next view.
	errNotYet = balancer.ErrNoSubConnAvailable
)

// choose sets the call's server and connection, and waits for one as grpc-go does.
// It gives errUseHTTP2, or the status of a call that has failed.
func (c *clientCall) choose() error {
	cause := "it was waiting for a connection to become ready"
	for {
		v := c.conn.views.latest.Load()
		err := c.chooseFrom(v)
		if err == nil || errors.Is(err, errUseHTTP2) {
			return err
		}
		switch _, isStatus := status.FromError(err); {
		case errors.Is(err, errNotYet) || errors.Is(err, errServerGoing):
		case isStatus:
			return withAllowedCode(err, "the balancer")
		case !c.waitForReady:
			return status.Error(codes.Unavailable, err.Error())
		default:
			cause = "latest balancer error: " + err.Error()
		}
		c.delayed = true
		select {
		case <-v.replaced:
		case <-c.ctx.Done():
			return status.Error(status.FromContextError(c.ctx.Err()).Code(), cause)
		}
	}
}

func (c *clientCall) chooseFrom(v *view) error {
	switch {
	case v.picker == nil && (v.state == connectivity.Idle || v.state == connectivity.Connecting):
		c.conn.grpc.Connect()
		c.unresolved = c.unresolved || c.conn.views.latest.Load().picker == nil // some resolvers answer at once
		return errNotYet
	case v.picker == nil || v.http2Only || !c.configure():
		return errUseHTTP2
	}
	picked, err := v.picker.own.Pick(balancer.PickInfo{FullMethodName: c.method, Ctx: c.ctx})
	if err != nil {
		return err
	}
	if c.via, err = connectionFor(c.ctx, picked); err != nil {
		abandon(picked)
		return err
	}
	c.picked, c.pickedBy = picked, v.picker
	if c.via == nil {
		return errUseHTTP2
	}
	if !c.mayUse(c.via) {
		c.via.leave()
		c.via = nil
		return errUseHTTP2
	}
	return nil
}

// connectionFor is session.use for the server that was picked.
func connectionFor(ctx context.Context, picked balancer.PickResult) (*fastConn, error) {
	if b, ours := picked.SubConn.(*backend); ours {
		if s := b.session.Load(); s != nil {
			return s.use(ctx)
		}
	}
	return nil, errServerGoing
}

// abandon tells the balancer of a choice that carried nothing.
func abandon(picked balancer.PickResult) {
	if picked.Done != nil {
		picked.Done(balancer.DoneInfo{})
	}
}
