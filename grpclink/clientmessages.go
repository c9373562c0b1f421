package grpclink

import (
	"errors"
	"io"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/link"
)

// These are a clientStream's part of grpc.ClientStream.

// Header gives nil if the stream ends without one. RecvMsg then has the cause.
func (s *clientStream) Header() (metadata.MD, error) {
	if err := s.readHeader(); err != nil && errors.Is(s.conclude(err), errUseHTTP2) {
		return nil, errUseHTTP2
	}
	return s.heard.Load().headerFor(s.subtype), nil
}

func (s *clientStream) CloseSend() error {
	if s.sendClosed {
		return nil
	}
	if !s.sent.close() {
		return s.conclude(link.ErrNotProcessed)
	}
	s.sendClosed = true
	sendEnd := func() { _ = sendFrame(s.life, s.stream, frameEnd, nil) } // RecvMsg has the cause
	if s.sent.withinWindow() {
		sendEnd()
	} else { // the window may be full, and the server may read only once this side does
		go sendEnd()
	}
	return nil
}

// SendMsg gives io.EOF if the stream has ended. RecvMsg then has the cause.
func (s *clientStream) SendMsg(m any) error {
	err := s.send(m)
	switch {
	case errors.Is(err, errUseHTTP2):
	case withoutEOF(err) != nil:
		if moved := s.finish(err); errors.Is(moved, errUseHTTP2) {
			return moved // grpc-go comes to the same error, and ends its stream
		}
	case !s.desc.ClientStreams: // after io.EOF, its stub would not go on to RecvMsg
		_ = s.CloseSend() // grpc-go closes such a stream by itself
		return nil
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
	err = sendFrame(s.life, s.stream, frameMessage, data)
	if err == nil && !s.sent.add(m, data) { // the receiver has had a refusal meanwhile
		err = link.ErrNotProcessed
	}
	switch {
	case err == nil:
		s.events.sent(m, data.Len())
		return nil
	case errors.Is(err, link.ErrTooLarge) || errors.Is(err, syscall.ENOMEM): // the call goes on at the server
		return s.failure(err)
	case errors.Is(err, link.ErrNotProcessed) && errors.Is(s.conclude(err), errUseHTTP2):
		return errUseHTTP2
	}
	return io.EOF
}

func (s *clientStream) RecvMsg(m any) error {
	fr, err := s.nextMessage()
	if err != nil {
		return s.conclude(err)
	}
	err = s.decode(fr.body, m)
	fr.Release()
	if err != nil {
		return s.finish(err)
	}
	s.events.received(m, len(fr.body))
	if s.desc.ServerStreams {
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

// The functions below give errors that the caller passes to conclude.

func (s *clientStream) nextMessage() (frame, error) {
	if err := s.readHeader(); err != nil {
		return frame{}, err
	}
	fr, err := nextFrame(s.life, s.stream)
	if err != nil || fr.kind == frameMessage {
		return fr, err
	}
	return frame{}, s.take(fr)
}

// receiveHeader takes the server's first frame, if it has come or comes in time.
func (s *clientStream) receiveHeader() error {
	fr, err := firstFrame(s.life, s.stream)
	if err != nil {
		return err
	}
	s.sent.forget()
	return s.take(fr)
}

var errServerEnded = errors.New("grpclink: the server has ended the stream")

// take takes over a frame that is no message. It gives nil only for the header.
func (s *clientStream) take(fr frame) error {
	defer fr.Release()
	heard := *s.heard.Load()
	if _, err := s.hear(&heard, fr); err != nil {
		return err
	}
	s.heard.Store(&heard)
	if heard.ended {
		return errServerEnded
	}
	return nil
}
