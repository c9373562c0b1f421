package grpclink

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/ucxrx/ucxrx/link"
)

// clientStream is the grpc.ClientStream that stubs get. This file has its
// beginning and its end, and clientmessages.go what lies between.
type clientStream struct {
	clientCall
	desc *grpc.StreamDesc

	outer  context.Context // the program's
	ctx    context.Context // ends too when the stream has finished
	cancel context.CancelFunc

	mu     sync.Mutex // guards these, and the peer
	stream *link.Stream
	replay replay

	heard      atomic.Pointer[outcome] // never nil
	readHeader func() error            // receiveHeader, once
	answered   atomic.Bool             // with the one response that it takes
	finished   sync.Once
	result     error // what RecvMsg gives from then on
	unwatch    [2]func() bool

	sendClosed bool // only the sender uses this
}

// newStream is the innermost interceptor.
func (c *Conn) newStream(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, _ grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &clientStream{clientCall: clientCall{conn: c, method: method, options: options}, desc: desc, outer: ctx}
	s.heard.Store(new(outcome))
	s.readHeader = sync.OnceValue(s.receiveHeader)
	err := s.prepare(ctx)
	if err == nil {
		err = s.open(ctx, nil)
	}
	if err != nil {
		s.report(s.heard.Load(), err)
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(peer.NewContext(ctx, describe(s.peer)))
	s.watch()
	return s, nil
}

// watch finishes the stream even if the program never comes back to it.
func (s *clientStream) watch() {
	ready := make(chan struct{})
	defer close(ready)
	s.unwatch[0] = context.AfterFunc(s.conn.life, s.cancel)
	s.unwatch[1] = context.AfterFunc(s.ctx, func() {
		<-ready
		_ = s.readHeader() // it may have come
		_ = s.conclude(s.ctx.Err())
	})
}

// conclude finishes a stream from which nothing more can be received, and gives its result.
func (s *clientStream) conclude(linkErr error) error {
	switch heard := s.heard.Load(); {
	case heard.ended && !s.desc.ServerStreams && !s.answered.Load():
		return s.finish(cmp.Or(heard.status(), errNoResponse))
	case heard.ended:
		return s.finish(heard.status())
	}
	return s.finish(s.failure(s.outer, linkErr))
}

// finish takes a status. Only its first call counts, and each gives that one's, or io.EOF for nil.
func (s *clientStream) finish(err error) error {
	first := false
	s.finished.Do(func() {
		first = true
		s.result = cmp.Or(err, io.EOF)
		for _, stop := range s.unwatch {
			stop()
		}
		s.cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stream.Close()
		s.replay.forget()
		s.fillOptions(s.heard.Load())
	})
	if first { // outside Do, since they may use the stream
		s.runOnFinish(err)
	}
	return s.result
}
