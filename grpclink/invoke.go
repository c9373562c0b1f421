package grpclink

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"

	"github.com/ucxrx/ucxrx/link"
)

// invoke is the innermost interceptor. A unary call is one link call, made on the caller's goroutine.
func (c *Conn) invoke(ctx context.Context, method string, request, response any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, options ...grpc.CallOption) error {
	call := unaryCall{clientCall: clientCall{conn: c, method: method, options: options}}
	err := call.run(ctx, request, response)
	call.report(&call.heard, err)
	return err
}

type unaryCall struct {
	clientCall
	heard outcome
	reply link.Message
}

func (c *unaryCall) run(ctx context.Context, request, response any) error {
	if err := c.prepare(ctx); err != nil {
		return err
	}
	data, err := c.encode(request)
	if err != nil {
		return err
	}
	err = c.attempt(ctx, opening{}, nil, func(o opening) error { return c.send(ctx, &o, data) })
	data.Free()
	if err != nil {
		return err
	}
	defer c.reply.Release()
	message, err := c.heard.hear(frame{kind: frameEnd, body: c.reply.Bytes()})
	if err != nil {
		return err
	}
	switch {
	case c.heard.code != codes.OK:
		return c.heard.status()
	case !c.heard.hasMessage:
		return errNoResponse
	}
	return c.decode(message, response)
}

func (c *unaryCall) send(ctx context.Context, o *opening, data mem.BufferSlice) (err error) {
	parts := appendParts(append(make([][]byte, 0, 4), o.appendTo(make([]byte, 0, 128))), data)
	if !c.wantsHeader {
		c.reply, err = c.peer.CallParts(ctx, 0, parts...)
		return err
	}
	// What grpc.SendHeader has sent counts even if no reply comes.
	stream, err := c.peer.Open(ctx, 0, parts...)
	if err != nil {
		return err
	}
	defer stream.Close()
	fr, err := firstFrame(ctx, stream)
	if err == nil && !fr.IsReply() {
		_, err = c.heard.hear(fr)
		fr.Release()
		if err != nil {
			return err
		}
		fr, err = nextFrame(ctx, stream)
	}
	c.reply = fr.Message
	return err
}
