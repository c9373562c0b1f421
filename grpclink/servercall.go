package grpclink

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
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
	ctx     handlerContext // linkCtx with gRPC's values; for a stream, it also ends at finish
	opening opening
	method  *method
	events  *events
	coder
	received, drained bool // RecvMsg has been called, and has met the end; only it uses these

	stream *link.Stream       // a unary call has one too, if its caller wants the header early
	cancel context.CancelFunc // of a stream

	mu          sync.Mutex
	request     []byte // of a unary call, in the link message
	response    mem.BufferSlice
	ending      ending
	finished    bool
	undelivered error // why the ending could not be sent
}

// handle is the node's handler.
func (s *Server) handle(ctx context.Context, m link.Message) error {
	if !m.IsCall() {
		return errMalformed
	}
	call := &serverCall{server: s, coder: s.coder, message: m, stream: m.Stream(), linkCtx: ctx}
	call.ctx = handlerContext{Context: ctx, call: call}
	return call.serve()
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
	return c.answer()
}

func linkFailure(err error) error { return &link.RemoteError{Text: status.Convert(err).Message()} }

// answer has serve's result.
func (c *serverCall) answer() (err error) {
	s := c.server
	if c.method, err = s.findMethod(&c.ctx, c.opening.method); err != nil {
		return c.finish(err)
	}
	if len(s.cfg.StatsHandlers) > 0 {
		c.events = newServerEvents(&c.ctx, s.cfg.StatsHandlers, c.method.name)
		c.events.emit(&stats.Begin{BeginTime: c.events.began, IsClientStream: c.method.stream.ClientStreams, IsServerStream: c.method.stream.ServerStreams})
	}
	result := c.run()
	err = c.finish(result)
	if c.events != nil {
		if result == nil && c.method.unary != nil { // its response has gone only now
			result = c.status(err)
		}
		c.events.end(nil, handlerStatus(result).Err())
	}
	return err
}

// run gives the call's status.
func (c *serverCall) run() error {
	s := c.server
	if err := s.gate.enter(&c.ctx, len(c.request)+metadataSize(c.opening.metadata)); err != nil {
		return err
	}
	defer s.gate.leave()
	if c.method.unary == nil {
		return s.runStream(c, c.method)
	}
	response, err := s.runUnary(c.Context(), c.method, c.RecvMsg)
	if err != nil {
		return err
	}
	return c.SendMsg(response)
}

// finish sends the ending with this status, unless it has been sent.
func (c *serverCall) finish(result error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return c.undelivered
	}
	c.finished = true
	trailer := c.ending.trailer // without the status's details
	c.ending.setStatus(result)
	if c.opening.stream {
		defer c.cancel()
	}
	e := &c.ending
	if !e.hasHeader && len(e.header) > 0 {
		c.settleHeader()
	}
	parts := append(make([][]byte, 0, 4), e.appendTo(make([]byte, 0, 16)))
	if err := c.message.ReplyParts(c.linkCtx, appendParts(parts, c.response)...); err != nil {
		c.undelivered = cmp.Or(c.linkCtx.Err(), err) // link logs no error that the caller knows of
		return c.undelivered
	}
	c.events.sentTrailer(trailer)
	return nil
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
