package grpclink

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/ucxrx/ucxrx/link"
)

// clientStream is a stream on the fast path. This file has its beginning and its end, and
// clientmessages.go what lies between. Once its server has refused it, its methods give
// errUseHTTP2, and the replayingStream around it goes on without it.
type clientStream struct {
	clientCall
	stream *link.Stream
	sent   sentLog

	life context.Context // the attempt's context, which ends too when the call has finished
	kill context.CancelFunc

	heard      atomic.Pointer[outcome] // never nil
	readHeader func() error            // receiveHeader, once
	answered   atomic.Bool             // with the one response that it takes
	finished   sync.Once
	result     error // what RecvMsg gives from then on
	unwatch    [2]func() bool

	sendClosed bool // only the sender uses this
}

// newStream is the innermost interceptor.
func (c *Conn) newStream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, overHTTP2 grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &clientStream{clientCall: c.newCall(ctx, desc, method, options)}
	s.heard.Store(new(outcome))
	switch err := s.start(s.open); {
	case errors.Is(err, errUseHTTP2):
		ctx, options = s.handOver()
		return overHTTP2(ctx, desc, cc, method, options...)
	case err != nil:
		s.endAttempt(s.heard.Load(), err)
		s.close(err)
		return nil, err
	}
	s.readHeader = sync.OnceValue(s.receiveHeader)
	s.life, s.kill = context.WithCancel(peer.NewContext(s.attemptContext(), s.via.describe()))
	s.watch()
	return &replayingStream{fast: s, overHTTP2: overHTTP2}, nil
}

func (s *clientStream) open(o opening) (err error) {
	o.stream = true
	s.stream, err = s.via.link.Open(s.ctx, 0, o.appendTo(nil))
	return err
}

// watch finishes the stream even if the program never comes back to it.
func (s *clientStream) watch() {
	ready := make(chan struct{})
	defer close(ready)
	s.unwatch[0] = context.AfterFunc(s.conn.life, s.kill)
	s.unwatch[1] = context.AfterFunc(s.life, func() {
		<-ready
		_ = s.readHeader() // it may have come
		_ = s.conclude(s.life.Err())
	})
}

// conclude finishes a stream from which nothing more can be received, and gives its result.
func (s *clientStream) conclude(linkErr error) error {
	switch heard := s.heard.Load(); {
	case heard.ended && !s.desc.ServerStreams && !s.answered.Load():
		return s.finish(cmp.Or(heard.status(), errNoResponse))
	case heard.ended:
		return s.finish(heard.status())
	case s.wasRefused(linkErr) && s.sent.seal():
		s.finished.Do(func() {
			s.stop(errUseHTTP2)
			s.endRefused(linkErr)
		})
		return s.result
	}
	return s.finish(s.failure(linkErr))
}

// finish takes a status. Only its first call counts, and each gives that one's, or io.EOF for nil.
func (s *clientStream) finish(err error) error {
	first := false
	s.finished.Do(func() {
		first = true
		s.stop(cmp.Or(err, io.EOF))
		s.sent.forget()
		s.endAttempt(s.heard.Load(), err)
		s.fillOptions(s.heard.Load())
		s.kill()
	})
	if first { // outside Do, since the program's callbacks may use the stream
		s.close(err)
	}
	return s.result
}

func (s *clientStream) stop(result error) {
	s.result = result
	for _, unwatch := range s.unwatch {
		unwatch()
	}
	s.stream.Close()
}
