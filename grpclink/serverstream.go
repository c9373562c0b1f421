package grpclink

import (
	"cmp"
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// These make a serverCall a grpc.ServerStream. As in grpc-go, a failure to send or
// to receive a message ends the call with that status.

var (
	errCallOver   = status.Error(codes.Canceled, "grpclink: the call has ended")
	errHeaderSent = status.Error(codes.Internal, "grpclink: the header has been sent: set it before SendHeader and the first message")
)

func (c *serverCall) Context() context.Context {
	if c.events != nil {
		return c.events.ctx
	}
	return &c.ctx
}

func (c *serverCall) SetHeader(md metadata.MD) error {
	if err := checkMetadata(md); err != nil {
		return err
	}
	return c.setHeader(md)
}

func (c *serverCall) setHeader(md metadata.MD) error {
	if len(md) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addToHeader(md)
}

func (c *serverCall) SendHeader(md metadata.MD) error {
	if err := checkMetadata(md); err != nil {
		return err
	}
	return c.sendHeaderWith(md)
}

func (c *serverCall) sendHeaderWith(md metadata.MD) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return c.endStatus()
	}
	if err := c.addToHeader(md); err != nil {
		return err
	}
	return c.sendHeader()
}

func (c *serverCall) addToHeader(md metadata.MD) error {
	if c.ending.hasHeader || c.finished {
		return errHeaderSent
	}
	c.ending.header = metadata.Join(c.ending.header, md)
	return nil
}

// settleHeader needs the lock. The header can no longer change.
func (c *serverCall) settleHeader() {
	c.ending.hasHeader = true
	c.events.sentHeader(c.ending.header)
}

// sendHeader needs the lock. Without a link stream, the header waits for the ending.
func (c *serverCall) sendHeader() error {
	c.settleHeader()
	if c.stream == nil {
		return nil
	}
	e := &c.ending
	header := mem.BufferSlice{mem.SliceBuffer(encodeHeader(e.header))}
	e.header = nil
	return c.status(sendFrame(&c.ctx, c.stream, frameHeader, header))
}

func (c *serverCall) SetTrailer(md metadata.MD) { _ = c.addToTrailer(md) }

func (c *serverCall) addToTrailer(md metadata.MD) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.finished {
		return errCallOver
	}
	c.ending.trailer = metadata.Join(c.ending.trailer, md)
	return nil
}

func (c *serverCall) SendMsg(m any) error {
	err := c.send(m)
	if err != nil {
		_ = c.finish(err) // serve gets that error again
	}
	return err
}

func (c *serverCall) send(m any) error {
	data, err := c.encode(m)
	if err != nil {
		return err
	}
	defer data.Free()
	err = c.beginResponse(data)
	if err == nil && c.opening.stream {
		err = c.status(sendFrame(&c.ctx, c.stream, frameMessage, data))
	}
	if err == nil {
		c.events.sent(m, data.Len())
	}
	return err
}

// beginResponse settles the header. A unary call keeps data for its reply.
func (c *serverCall) beginResponse(data mem.BufferSlice) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := &c.ending
	switch {
	case c.finished:
		return c.endStatus()
	case e.hasMessage:
		return errManyResponses
	case c.opening.stream && !e.hasHeader:
		if err := c.sendHeader(); err != nil {
			return err
		}
	case !e.hasHeader:
		c.settleHeader()
	}
	if size := data.Len(); size > c.opening.maxResponse {
		return overReceiversLimit(size, c.opening.maxResponse)
	}
	if !c.opening.stream {
		data.Ref()
		c.response, e.hasMessage = data, true
	}
	return nil
}

func (c *serverCall) RecvMsg(m any) error {
	first := !c.received
	c.received = true
	var err error
	if c.opening.stream {
		err = c.recvStreamed(m, first)
	} else if err = c.recvUnary(m, first); err == nil {
		c.events.received(m, len(c.request))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		_ = c.finish(err) // serve gets that error again
	}
	return err
}

func (c *serverCall) recvUnary(m any, first bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !first:
		return io.EOF
	case c.finished:
		return c.endStatus()
	}
	defer c.message.Release() // a handler may run for long
	return c.decode(c.request, m)
}

func (c *serverCall) recvStreamed(m any, first bool) error {
	takesOne := !c.method.stream.ClientStreams
	fr, err := c.nextMessage()
	switch {
	case errors.Is(err, io.EOF) && takesOne && first:
		return errNoRequest
	case err != nil:
		return err
	}
	err = c.decode(fr.body, m)
	fr.Release()
	if err != nil {
		return err
	}
	c.events.received(m, len(fr.body))
	if !takesOne {
		return nil
	}
	fr, err = c.nextMessage()
	fr.Release()
	return withoutEOF(cmp.Or(err, errManyRequests))
}

func (c *serverCall) nextMessage() (frame, error) {
	if c.drained {
		return frame{}, io.EOF
	}
	fr, err := nextFrame(&c.ctx, c.stream)
	if err != nil || fr.kind == frameMessage {
		return fr, c.status(err)
	}
	fr.Release()
	if fr.kind != frameEnd {
		return frame{}, errMalformed
	}
	c.drained = true
	return frame{}, io.EOF
}
