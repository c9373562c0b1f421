package grpclink

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/link"
)

// These make a clientStream a grpc.ClientStream.

func (s *clientStream) Context() context.Context { return s.ctx }

// Header gives nil if the stream ends without one. RecvMsg then has the cause.
func (s *clientStream) Header() (metadata.MD, error) {
	if err := s.readHeader(); err != nil {
		_ = s.conclude(err)
	}
	return s.heard.Load().headerFor(s.subtype), nil
}

func (s *clientStream) Trailer() metadata.MD { return s.trailer(s.heard.Load()) }

func (s *clientStream) CloseSend() error {
	sendEnd := func() { _ = s.sendFrame(frameEnd, nil) } // RecvMsg has the cause
	switch {
	case s.sendClosed:
	case s.replay.withinWindow():
		sendEnd()
	default: // the window may be full, and the server may read only once this side does
		go sendEnd()
	}
	s.sendClosed = true
	return nil
}

// SendMsg gives io.EOF if the stream has ended. RecvMsg then has the cause.
func (s *clientStream) SendMsg(m any) error {
	err := s.send(m)
	switch {
	case withoutEOF(err) != nil:
		_ = s.finish(err)
	case !s.desc.ClientStreams: // after io.EOF, its stub would not go on to RecvMsg
		return s.CloseSend()
	}
	return err
}

func (s *clientStream) send(m any) error {
	if s.sendClosed {
		return status.Error(codes.Internal, "SendMsg called after CloseSend")
	}
	data, err := s.encode(m)
	if err != nil {
		return err
	}
	defer data.Free()
	switch err := s.sendFrame(frameMessage, data); {
	case err == nil:
		return nil
	case errors.Is(err, link.ErrTooLarge) || errors.Is(err, syscall.ENOMEM): // the call goes on at the server
		return s.failure(s.outer, err)
	default:
		return io.EOF
	}
}

func (s *clientStream) RecvMsg(m any) error {
	fr, err := s.nextMessage()
	if err != nil {
		return s.conclude(err)
	}
	err = s.decode(fr.body, m)
	fr.Release()
	switch {
	case err != nil:
		return s.finish(err)
	case s.desc.ServerStreams:
		return nil
	}
	s.answered.Store(true)
	if fr, err = s.nextMessage(); err != nil {
		return withoutEOF(s.conclude(err))
	}
	fr.Release()
	return s.finish(errManyResponses)
}

func withoutEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// The errors of the rest are for conclude.

func (s *clientStream) nextMessage() (frame, error) {
	if err := s.readHeader(); err != nil {
		return frame{}, err
	}
	fr, err := nextFrame(s.ctx, s.stream) // which no longer changes
	if err != nil || fr.kind == frameMessage {
		return fr, err
	}
	return frame{}, cmp.Or(s.hear(fr), errMalformed) // a second header
}

// receiveHeader takes the server's first frame, if it has come or comes in time.
func (s *clientStream) receiveHeader() error {
	var fr frame
	err := s.withRetries(func(stream *link.Stream) (err error) {
		fr, err = firstFrame(s.ctx, stream)
		return err
	})
	s.commit()
	if err != nil {
		return err
	}
	return s.hear(fr)
}

var errServerEnded = errors.New("grpclink: the server has ended the stream")

// hear takes over a frame that is no message.
func (s *clientStream) hear(fr frame) error {
	defer fr.Release()
	heard := *s.heard.Load()
	if _, err := heard.hear(fr); err != nil {
		return err
	}
	s.heard.Store(&heard)
	if heard.ended {
		return errServerEnded
	}
	return nil
}
