package grpclink

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
)

// replayingStream is the grpc.ClientStream that stubs get on the fast path. A client sends on a
// new stream at once, and a server that is stopping may refuse it later. It then begins again,
// with what it has sent so far: over HTTP/2, which the next server is sure to have.
type replayingStream struct {
	fast      *clientStream
	overHTTP2 grpc.Streamer
	moving    sync.Once
	moved     atomic.Pointer[successor]
}

// successor is the stream over HTTP/2, or the status with which it could not begin.
type successor struct {
	grpc.ClientStream
	err      error
	replayed chan struct{} // closed when the program may send on it
}

func (s *replayingStream) Context() context.Context { return s.fast.life }

func (s *replayingStream) Header() (metadata.MD, error) {
	if header, err := s.fast.Header(); !errors.Is(err, errUseHTTP2) {
		return header, err
	}
	if next := s.successor(); next.err == nil {
		return next.Header()
	}
	return nil, nil
}

func (s *replayingStream) Trailer() metadata.MD {
	if next := s.moved.Load(); next != nil && next.err == nil {
		return next.Trailer()
	}
	return s.fast.trailer(s.fast.heard.Load()).Copy()
}

func (s *replayingStream) RecvMsg(m any) error {
	if s.moved.Load() == nil {
		if err := s.fast.RecvMsg(m); !errors.Is(err, errUseHTTP2) {
			return err
		}
	}
	next := s.successor()
	if next.err != nil {
		return next.err
	}
	return next.RecvMsg(m)
}

func (s *replayingStream) SendMsg(m any) error {
	if s.moved.Load() == nil {
		if err := s.fast.SendMsg(m); !errors.Is(err, errUseHTTP2) {
			return err
		}
	}
	next := s.successor()
	switch <-next.replayed; {
	case next.err == nil:
		return next.SendMsg(m)
	case s.fast.desc.ClientStreams:
		return io.EOF
	}
	return nil // RecvMsg has the cause
}

func (s *replayingStream) CloseSend() error {
	if !errors.Is(s.fast.CloseSend(), errUseHTTP2) {
		return nil
	}
	next := s.successor()
	if <-next.replayed; next.err != nil {
		return nil
	}
	return next.CloseSend()
}

// successor is for the sender and the receiver, who may both ask.
func (s *replayingStream) successor() *successor {
	s.moving.Do(func() {
		call := s.fast.clientCall
		call.attempt = attempt{}
		ctx, options := call.handOver()
		codec := &replayCodec{codec: call.codec, name: call.subtype}
		options = append(options, grpc.ForceCodecV2(codec), grpc.OnFinish(func(error) { s.fast.kill() }))
		next := &successor{replayed: make(chan struct{})}
		next.ClientStream, next.err = s.overHTTP2(ctx, call.desc, call.conn.grpc, call.method, options...)
		s.moved.Store(next)
		go next.replay(&s.fast.sent, codec) // the server may read only once this side does
	})
	return s.moved.Load()
}

// replay leaves errors to RecvMsg.
func (s *successor) replay(sent *sentLog, codec *replayCodec) {
	defer close(s.replayed)
	err := s.err
	for _, m := range sent.messages {
		if err == nil {
			codec.next = &m.data
			err = s.SendMsg(m.value)
			codec.next = nil
		}
		m.data.Free()
	}
	sent.messages = nil
	if err == nil && sent.closed {
		_ = s.CloseSend()
	}
}

// replayCodec gives grpc-go a message's bytes as they were when it was first sent.
type replayCodec struct {
	codec
	name string
	next *mem.BufferSlice // nil for a message that is new
}

func (c *replayCodec) Name() string { return c.name }

func (c *replayCodec) Marshal(v any) (mem.BufferSlice, error) {
	if c.next == nil {
		return c.codec.Marshal(v)
	}
	c.next.Ref()
	return *c.next, nil
}
