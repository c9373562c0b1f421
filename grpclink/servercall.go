package grpclink

import (
	"cmp"
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/link"
)

// serverCall is one call at a server, and the grpc.ServerStream of its handler. The
// client chooses whether it is a stream, and the method what kind of handler it
// has. Either goes with either, as in gRPC.
type serverCall struct {
	server  *Server
	message link.Message
	ctx     handlerContext
	opening opening
	method  *method
	coder
	received bool // the receiver's

	// A stream has these.
	flow   *flow
	cancel context.CancelFunc

	mu          sync.Mutex // taken before the flow's
	request     []byte     // of a unary call, in the link message
	response    mem.BufferSlice
	ending      ending
	finished    bool
	undelivered error // why the ending could not be sent
}

// serve's error, which link sends if it still can, is that of the answer itself.
func (c *serverCall) serve() (err error) {
	if c.request, err = c.opening.parse(c.message.Bytes()); err != nil {
		return linkFailure(err)
	}
	if name := c.opening.subtype; name != "" && registeredCodec(name) != nil { // else grpc-go too tries proto
		c.use(registeredCodec(name))
	}
	defer c.retire()
	if c.opening.stream {
		return c.serveStream()
	}
	return c.finish(c.run())
}

func linkFailure(err error) error { return &link.RemoteError{Text: status.Convert(err).Message()} }

func (c *serverCall) serveStream() error {
	c.message.Release()
	id, linkCtx := callID{c.message.From(), c.message.Tag()}, c.ctx.Context
	ctx, cancel := context.WithCancel(linkCtx)
	defer cancel()
	c.ctx.Context, c.cancel, c.flow = ctx, cancel, newFlow(ctx, id.peer)
	c.flow.number = id.number
	if !c.server.router.add(id, c.flow) {
		return linkFailure(errMalformed)
	}
	defer c.server.router.remove(id)
	endFlow := func() { c.flow.end(contextStatus(ctx)) }
	context.AfterFunc(ctx, endFlow)
	err := c.finish(c.run())
	if err == nil {
		err = c.message.Reply(linkCtx, streamReply)
	}
	return cmp.Or(linkCtx.Err(), err) // link logs no error that the caller knows of
}

// run gives the call's status.
func (c *serverCall) run() (err error) {
	s := c.server
	if c.method, err = s.services.find(c.opening.method); err != nil {
		return err
	}
	if err := s.gate.enter(&c.ctx, len(c.request)); err != nil {
		return err
	}
	defer s.gate.leave()
	if c.flow != nil && c.flow.signal(frameCredit, nil) != nil { // which NewStream waits for
		return c.endStatus()
	}
	m := c.method
	switch {
	case m.unary != nil:
		response, err := m.unary(m.service, &c.ctx, c.RecvMsg, s.unary)
		if err != nil {
			return err
		}
		return c.SendMsg(response)
	case s.stream != nil:
		info := &grpc.StreamServerInfo{FullMethod: c.opening.method, IsClientStream: m.stream.ClientStreams, IsServerStream: m.stream.ServerStreams}
		return s.stream(m.service, c, info, m.stream.Handler)
	}
	return m.stream.Handler(m.service, c)
}

// finish sends the ending with this status, unless it has been sent.
func (c *serverCall) finish(result error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return c.undelivered
	}
	c.finished = true
	e := &c.ending
	e.setStatus(result)
	e.hasHeader = e.hasHeader || len(e.header) > 0
	if c.flow != nil {
		c.undelivered = c.flow.closeSend(e.appendTo(nil))
		c.cancel()
		return c.undelivered
	}
	parts := append(make([][]byte, 0, 4), e.appendTo(make([]byte, 0, 16)))
	c.undelivered = c.message.ReplyParts(c.ctx.Context, appendParts(parts, c.response)...)
	return c.undelivered
}

// retire keeps goroutines that outlive the handler from the link message, after a panic too.
func (c *serverCall) retire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = true
	c.response.Free()
	c.response = nil
}

// endStatus is for an operation that came too late.
func (c *serverCall) endStatus() error { return cmp.Or(contextStatus(&c.ctx), errCallOver) }
