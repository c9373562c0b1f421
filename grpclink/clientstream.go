package grpclink

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// clientStream is the grpc.ClientStream that stubs get.
type clientStream struct {
	clientCall
	desc     *grpc.StreamDesc
	ctx      context.Context
	cancel   context.CancelFunc
	exchange *exchange
	finished sync.Once

	sendClosed bool  // the sender's
	recvErr    error // the receiver's
}

// newStream is the innermost interceptor. It waits for the server's first frame,
// so a stream that a stopping server refuses goes to the next with nothing to replay.
func (c *Conn) newStream(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, _ grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &clientStream{clientCall: clientCall{conn: c, method: method, options: options}, desc: desc}
	s.ctx, s.cancel = context.WithCancel(ctx)
	err := s.prepare(ctx)
	if err == nil {
		err = s.attempt(ctx, opening{stream: true}, s.open)
	}
	if err != nil {
		s.cancel()
		s.report(new(outcome), err)
		return nil, err
	}
	s.ctx = peer.NewContext(s.ctx, describe(s.peer))
	return s, nil
}

func (s *clientStream) open(o opening) error {
	ctx, x := s.ctx, newExchange(s.ctx, s.peer)
	id, drained := s.conn.enrol(s.peer, x)
	s.exchange, x.flow.number = x, id.number
	go func() {
		err := x.run(o.appendTo(nil), drained)
		s.conn.router.remove(id)
		if x.settle(err) != nil {
			return
		}
		if err != nil {
			x.end(s.failure(ctx, err))
		}
		select { // the program may never come back to the stream
		case <-ctx.Done():
		case <-s.conn.life.Done():
		}
		s.finish(s.interruption(ctx))
	}()
	<-x.settled
	return x.refusal
}

// finish is the end of the stream for the program. Only its first call counts.
func (s *clientStream) finish(err error) {
	s.finished.Do(func() {
		s.exchange.end(cmp.Or(err, io.EOF))
		heard := s.exchange.outcome()
		s.report(&heard, err)
		s.cancel()
	})
}

func (s *clientStream) Context() context.Context { return s.ctx }

// Header gives nil if the stream ends without one. RecvMsg then has the cause.
func (s *clientStream) Header() (metadata.MD, error) {
	<-s.exchange.headerKnown
	heard := s.exchange.outcome()
	return heard.headerFor(s.subtype), nil
}

func (s *clientStream) Trailer() metadata.MD {
	heard := s.exchange.outcome()
	return s.trailer(&heard)
}

func (s *clientStream) CloseSend() error {
	if !s.sendClosed {
		s.sendClosed = true
		_ = s.exchange.flow.closeSend(nil) // RecvMsg has the cause
	}
	return nil
}

// SendMsg gives io.EOF if the stream has ended. RecvMsg then has the cause.
func (s *clientStream) SendMsg(m any) error {
	err := s.send(m)
	switch ended := errors.Is(err, errEnded); {
	case err != nil && !ended:
		s.finish(err)
	case !s.desc.ClientStreams: // stubs would not go on to RecvMsg after io.EOF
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
	return s.exchange.flow.send(data)
}

func (s *clientStream) RecvMsg(m any) error {
	if s.recvErr != nil {
		return s.recvErr
	}
	message, err := s.next()
	switch {
	case err == nil:
		err = s.decode(message, m)
	case errors.Is(err, io.EOF) && !s.desc.ServerStreams:
		err = errNoResponse
	}
	if err == nil && !s.desc.ServerStreams {
		return s.expectEnd()
	}
	if err != nil {
		s.endRecv(err)
	}
	return err
}

func (s *clientStream) expectEnd() error {
	_, err := s.next()
	err = cmp.Or(err, errManyResponses)
	s.endRecv(err)
	return withoutEOF(err)
}

func (s *clientStream) endRecv(err error) {
	s.recvErr = err
	s.finish(withoutEOF(err))
}

func withoutEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// next gives the server's status after its last message.
func (s *clientStream) next() ([]byte, error) {
	message, err := s.exchange.flow.next()
	if errors.Is(err, io.EOF) {
		heard := s.exchange.outcome()
		err = cmp.Or(heard.status(), err)
	}
	return message, err
}
