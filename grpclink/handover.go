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
	taken  atomic.Bool
}

// handedPickKey has the Conn, since a program may use that context for a call on another.
type handedPickKey struct{ *Conn }

// handOver gives the context and options with which grpc-go is to make the call.
func (c *clientCall) handOver() (context.Context, []grpc.CallOption) {
	c.tellPath(HTTP2)
	ctx, handed, release := c.ctx, &handedPick{picked: c.picked}, c.release
	if c.metadata != nil { // with its keys in lower case, as the fast path would send them
		ctx = metadata.NewOutgoingContext(ctx, c.metadata)
	}
	if c.picked.SubConn != nil {
		ctx = context.WithValue(ctx, handedPickKey{c.conn}, handed)
	}
	options := append(slices.Clone(c.options), grpc.OnFinish(func(error) {
		if !handed.taken.Swap(true) {
			abandon(handed.picked)
		}
		release()
	}))
	if most := largestMessage(c.conn.cfg.Link); most < maxMessage {
		asked := strictest(c.maxRecv, c.conn.grpc.GetMethodConfig(c.method).MaxRespSize, defaultMaxRecv)
		options = append(options, grpc.MaxCallRecvMsgSize(min(asked, most)))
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
