package grpclink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// The balancer's picker chooses each call's server once, here. That server's session then
// decides the path. A call that goes over HTTP/2 takes the choice with it, since a second
// one would upset the balancer's turns and counts.

// view is what a call needs to choose. It never changes, but is replaced.
type view struct {
	state     connectivity.State
	picker    balancer.Picker // nil while our balancer has none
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
	cause := errors.New("it was waiting for a connection to become ready")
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
			cause = fmt.Errorf("latest balancer error: %w", err)
		}
		c.delayed = true
		select {
		case <-v.replaced:
		case <-c.ctx.Done():
			return status.Error(status.FromContextError(c.ctx.Err()).Code(), cause.Error())
		}
	}
}

func (c *clientCall) chooseFrom(v *view) error {
	switch {
	case v.picker == nil && (v.state == connectivity.Idle || v.state == connectivity.Connecting):
		c.conn.grpc.Connect()
		c.unresolved = true
		return errNotYet
	case v.picker == nil || v.http2Only || !c.configure():
		return errUseHTTP2
	}
	picked, err := v.picker.Pick(balancer.PickInfo{FullMethodName: c.method, Ctx: c.ctx})
	if err != nil {
		return err
	}
	if c.via, err = connectionFor(c.ctx, picked); err != nil {
		abandon(picked)
		return err
	}
	c.picked = picked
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

// handedPick is a choice on its way to grpc-go, in the call's context.
type handedPick struct {
	picked balancer.PickResult
	taken  atomic.Bool
}

// handedPickKey has the Conn, since a program may use that context for a call on another.
type handedPickKey struct{ *Conn }

// handOver gives the context and options with which grpc-go is to make the call.
func (c *clientCall) handOver() (context.Context, []grpc.CallOption) {
	c.tellPath(HTTP2)
	ctx, handed, release := c.ctx, &handedPick{picked: c.picked}, c.release
	if c.picked.SubConn != nil {
		ctx = context.WithValue(ctx, handedPickKey{c.conn}, handed)
	}
	options := append(slices.Clone(c.options), grpc.OnFinish(func(error) {
		if !handed.taken.Swap(true) {
			abandon(handed.picked)
		}
		release()
	}))
	if most := largestMessage(c.conn.cfg.Link); most < limitOr(c.maxRecv, defaultMaxRecv) {
		options = append(options, grpc.MaxCallRecvMsgSize(most))
	}
	return ctx, options
}

// http2Picker is the picker that grpc-go has. It asks the balancer's own only for a call
// that brings no choice, or has used it.
type http2Picker struct {
	conn *Conn
	own  balancer.Picker
}

func (p http2Picker) Pick(info balancer.PickInfo) (picked balancer.PickResult, err error) {
	if handed, ok := info.Ctx.Value(handedPickKey{p.conn}).(*handedPick); ok && !handed.taken.Swap(true) {
		picked = handed.picked
	} else {
		picked, err = p.own.Pick(info)
	}
	if b, ours := picked.SubConn.(*backend); ours {
		picked.SubConn = b.SubConn
	}
	return picked, err
}
