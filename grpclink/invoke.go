package grpclink

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/ucxrx/ucxrx/link"
)

// unary describes a call that is no stream.
var unary = new(grpc.StreamDesc)

// invoke is the innermost interceptor. On the fast path a unary call is one link call, made on the caller's goroutine.
func (c *Conn) invoke(ctx context.Context, method string, request, response any, cc *grpc.ClientConn, overHTTP2 grpc.UnaryInvoker, options ...grpc.CallOption) error {
	call := unaryCall{clientCall: c.newCall(ctx, unary, method, options)}
	err := call.start(func(o opening) error { return call.send(&o, request) })
	if errors.Is(err, errUseHTTP2) {
		ctx, options = call.handOver()
		return overHTTP2(ctx, method, request, response, cc, options...)
	}
	if err == nil {
		err = call.takeReply(response)
	}
	call.endAttempt(&call.heard, err)
	call.fillOptions(&call.heard)
	call.close(err)
	return err
}

type unaryCall struct {
	clientCall
	heard outcome
	reply link.Message
}

func (c *unaryCall) takeReply(response any) error {
	defer c.reply.Release()
	message, err := c.hear(&c.heard, frame{kind: frameEnd, body: c.reply.Bytes()})
	switch {
	case err != nil:
		return err
	case c.heard.hasMessage:
		if err := c.decode(message, response); err != nil {
			return err
		}
		c.events.received(response, len(message))
	case c.heard.code == codes.OK:
		return errNoResponse
	}
	return c.heard.status()
}

// send returns with the reply.
func (c *unaryCall) send(o *opening, request any) error {
	data, err := c.encode(request)
	if err != nil {
		return err
	}
	defer data.Free()
	c.events.sent(request, data.Len())
	parts := appendParts(append(make([][]byte, 0, 4), o.appendTo(make([]byte, 0, 128))), data)
	if !c.wantsHeader {
		c.reply, err = c.via.link.CallParts(c.ctx, 0, parts...)
		return err
	}
	// What grpc.SendHeader has sent counts even if no reply comes.
	stream, err := c.via.link.Open(c.ctx, 0, parts...)
	if err != nil {
		return err
	}
	defer stream.Close()
	fr, err := firstFrame(c.ctx, stream)
	if err == nil && !fr.IsReply() {
		_, err = c.hear(&c.heard, fr)
		fr.Release()
		if err != nil {
			return err
		}
		fr, err = nextFrame(c.ctx, stream)
	}
	c.reply = fr.Message
	return err
}
