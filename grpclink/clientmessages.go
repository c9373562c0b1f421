package grpclink

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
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
	if !s.sendClosed {
		s.sendClosed = true
		_ = sendFrame(s.sending, s.peer, s.flow.number, frameEnd, nil) // RecvMsg has the cause
	}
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
	switch err := s.flow.send(s.sending, data); {
	case err == nil:
		return nil
	case s.sending.Err() != nil || s.peer.Err() != nil:
		return io.EOF
	default:
		return s.failure(s.outer, err)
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
	fr, err := s.flow.next(s.ctx)
	if err != nil || fr.kind == frameMessage {
		return fr, err
	}
	defer fr.Release()
	return frame{}, s.hearEnding(fr)
}

// receiveHeader takes the server's first frame, if it has come or comes in time.
func (s *clientStream) receiveHeader() error {
	ctx := s.ctx
	if s.flow.frames.Len() > 0 {
		ctx = context.Background()
	}
	fr, err := nextFrame(ctx, s.flow.frames)
	if err != nil {
		return err
	}
	defer fr.Release()
	if fr.kind != frameHeader {
		return s.hearEnding(fr)
	}
	var heard outcome
	if err := heard.takeHeader(fr.body); err != nil {
		return err
	}
	s.heard.Store(&heard)
	return nil
}

var errServerEnded = errors.New("grpclink: the server has ended the stream")

func (s *clientStream) hearEnding(fr frame) error {
	if fr.kind != frameEnd {
		return errMalformed
	}
	before, heard := s.heard.Load(), outcome{ended: true}
	if _, err := heard.parse(fr.body); err != nil {
		return err
	}
	heard.hasHeader, heard.header = before.hasHeader, before.header
	s.heard.Store(&heard)
	return errServerEnded
}
