package grpclink

import (
	"cmp"
	"context"
	"errors"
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
	linkCtx context.Context
	ctx     handlerContext // the same, but a stream's ends at finish too
	opening opening
	method  *method
	coder
	received, drained bool // the receiver's: it has had a message, and the end

	stream *link.Stream       // a unary call has one too, if its caller wants the header early
	cancel context.CancelFunc // of a stream

	mu          sync.Mutex
	request     []byte // of a unary call, in the link message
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
	if name := c.opening.subtype; name != "" {
		if named := registeredCodec(name); named != nil { // else grpc-go too tries proto
			c.use(named)
		}
	}
	defer c.retire()
	if c.opening.stream {
		if c.stream == nil {
			return linkFailure(errMalformed)
		}
		c.message.Release()
		c.ctx.Context, c.cancel = context.WithCancel(c.linkCtx)
		defer c.cancel()
	}
	return c.finish(c.run())
}

func linkFailure(err error) error { return &link.RemoteError{Text: status.Convert(err).Message()} }

// run gives the call's status.
func (c *serverCall) run() (err error) {
	s := c.server
	if c.method, err = s.services.find(c.opening.method); err != nil {
		return err
	}
	if err := s.gate.enter(&c.ctx, len(c.request)+metadataSize(c.opening.metadata)); err != nil {
		return err
	}
	defer s.gate.leave()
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
	c.ending.setStatus(result)
	if c.opening.stream {
		defer c.cancel()
	}
	e := &c.ending
	e.hasHeader = e.hasHeader || len(e.header) > 0
	parts := append(make([][]byte, 0, 4), e.appendTo(make([]byte, 0, 16)))
	if err := c.message.ReplyParts(c.linkCtx, appendParts(parts, c.response)...); err != nil {
		c.undelivered = cmp.Or(c.linkCtx.Err(), err) // link logs no error that the caller knows of
	}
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

// status is for an error of link's.
func (c *serverCall) status(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, link.ErrStreamEnded):
		return cmp.Or(contextStatus(c.linkCtx), errCallOver)
	}
	return cmp.Or(contextStatus(c.linkCtx), linkStatus(&c.ctx, err)) // the first is the quicker to end
}

// endStatus is for an operation that came too late.
func (c *serverCall) endStatus() error { return cmp.Or(contextStatus(&c.ctx), errCallOver) }
