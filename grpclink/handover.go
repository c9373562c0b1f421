package grpclink

import (
	"context"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/metadata"
)

// A call that goes over HTTP/2 takes its choice of a server with it, since a second
// one would upset the balancer's turns and counts.

// handedPick is a choice on its way to grpc-go, in the call's context.
type handedPick struct {
	picked balancer.PickResult
	by     *sharedPicker
	taken  atomic.Bool
}

// take reports whether p may use the choice. One of another picker's is given up: if it were
// out of date, grpc-go would wait for p's successor, which may come only once p has been asked.
func (h *handedPick) take(p *sharedPicker) bool {
	if p != h.by {
		h.giveUp()
	}
	return !h.taken.Swap(true)
}

// giveUp does nothing once the choice has been taken.
func (h *handedPick) giveUp() {
	if !h.taken.Swap(true) {
		abandon(h.picked)
	}
}

// handedPickKey has the Conn, since a program may use that context for a call on another.
type handedPickKey struct{ *Conn }

// handOver gives the context and options with which grpc-go is to make the call.
func (c *clientCall) handOver() (context.Context, []grpc.CallOption) {
	c.tellPath(HTTP2)
	ctx, handed, release := c.ctx, &handedPick{picked: c.picked, by: c.pickedBy}, c.release
	if c.metadata != nil { // with its keys in lower case, as the fast path would send them
		ctx = metadata.NewOutgoingContext(ctx, c.metadata)
	}
	if c.pickedBy != nil {
		ctx = context.WithValue(ctx, handedPickKey{c.conn}, handed)
	}
	options := append(slices.Clone(c.options), grpc.OnFinish(func(error) {
		handed.giveUp()
		release()
	}))
	if most := largestMessage(c.conn.cfg.Link); most < maxMessage {
		asked := strictest(c.maxRecv, c.conn.grpc.GetMethodConfig(c.method).MaxRespSize, defaultMaxRecv)
		options = append(options, grpc.MaxCallRecvMsgSize(min(asked, most)))
	}
	return ctx, options
}

// sharedPicker is one of a balancer's pickers, for our calls and for grpc-go's.
type sharedPicker struct {
	conn *Conn
	own  balancer.Picker
}

// Pick is for grpc-go. It asks the balancer only for a call that brings no choice to use.
func (p *sharedPicker) Pick(info balancer.PickInfo) (picked balancer.PickResult, err error) {
	if handed, ok := info.Ctx.Value(handedPickKey{p.conn}).(*handedPick); ok && handed.take(p) {
		picked = handed.picked
	} else {
		picked, err = p.own.Pick(info)
	}
	if b, ours := picked.SubConn.(*backend); ours {
		picked.SubConn = b.SubConn
	}
	return picked, err
}
