package grpclink

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
)

// attempt is one try of a call at one server. Balancers and stats handlers count these.
type attempt struct {
	picked   balancer.PickResult
	pickedBy *sharedPicker // nil if it has no choice
	delayed  bool          // it has had to wait for a server
	via      *fastConn     // nil if it has none
	events   *events
	opened   bool // the call is on its way
}

// attemptContext is the call's context as the stats handlers have tagged it.
func (c *clientCall) attemptContext() context.Context {
	if c.events != nil {
		return c.events.ctx
	}
	return c.ctx
}

// beginAttempt follows the choice of a server, since grpc-go itself begins an attempt over HTTP/2.
func (c *clientCall) beginAttempt(began time.Time, retry bool) {
	handlers := c.conn.cfg.StatsHandlers
	if len(handlers) == 0 {
		return
	}
	c.events = newEvents(c.ctx, handlers, clientSide, stats.RPCTagInfo{FullMethodName: c.method, FailFast: !c.waitForReady, NameResolutionDelay: c.unresolved})
	c.events.began = began
	c.events.emit(&stats.Begin{
		Client: true, BeginTime: began, FailFast: !c.waitForReady, IsTransparentRetryAttempt: retry,
		IsClientStream: c.desc.ClientStreams, IsServerStream: c.desc.ServerStreams,
	})
	if c.via == nil {
		return
	}
	if c.delayed {
		c.events.emit(&stats.DelayedPickComplete{})
	}
	c.events.ctx = peer.NewContext(c.events.ctx, c.via.describe())
}

// openAttempt gives what to tell the server, or a status.
func (c *clientCall) openAttempt() (o opening, err error) {
	c.tellPath(c.via.path)
	md := c.metadata
	if c.events != nil { // a handler may have added a trace's
		md, _ = metadata.FromOutgoingContext(c.events.ctx)
	}
	if c.picked.Metadata != nil {
		md = metadata.Join(md, c.picked.Metadata)
	}
	o = opening{method: c.method, subtype: c.subtype, authority: cmp.Or(c.overriddenAuthority(), c.via.authority), maxResponse: c.maxRecv}
	if o.metadata, err = c.withCredentials(md, o.authority); err != nil {
		return o, err
	}
	c.opened = true
	if c.events != nil {
		header := md.Copy()
		header.Set("user-agent", userAgent)
		c.events.emit(&stats.OutHeader{Client: true, FullMethod: c.method, RemoteAddr: c.via.peer.Addr, LocalAddr: c.via.peer.LocalAddr, Header: header})
	}
	return o, nil
}

// endAttempt takes the attempt's status.
func (c *clientCall) endAttempt(o *outcome, result error) {
	if c.via != nil {
		c.via.leave()
	}
	if c.events == nil && c.picked.Done == nil {
		return
	}
	if o.ended {
		c.events.receivedTrailer(&o.ending, c.subtype)
	}
	trailer := c.trailer(o)
	if c.opened {
		trailer = trailer.Copy()
	}
	if c.picked.Done != nil {
		c.picked.Done(balancer.DoneInfo{Err: result, Trailer: trailer, BytesSent: c.opened, BytesReceived: o.hasHeader || o.ended})
	}
	c.events.end(trailer, result)
}

// endRefused keeps later calls from the connection too, whose server is going.
func (c *clientCall) endRefused(linkErr error) {
	c.via.retire()
	c.endAttempt(new(outcome), c.failure(linkErr))
}
