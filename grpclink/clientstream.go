package grpclink

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
)

// clientStream is the grpc.ClientStream that stubs get. This file has its
// beginning and its end, and clientmessages.go what lies between.
type clientStream struct {
	clientCall
	desc *grpc.StreamDesc
	flow *flow

	outer   context.Context // the program's
	ctx     context.Context // ends too when the stream has failed or finished
	cancel  context.CancelFunc
	sending context.Context // ends too when the server has

	called  chan struct{} // closed when the link call has returned
	callErr error

	heard      atomic.Pointer[outcome] // never nil
	readHeader func() error            // receiveHeader, once
	answered   atomic.Bool             // with the one response that it takes
	finished   sync.Once
	result     error // what RecvMsg gives from then on
	unwatch    [2]func() bool

	sendClosed bool // the sender's
}

// newStream is the innermost interceptor. It waits until the server has taken the
// stream, so one that a stopping server refuses goes to the next with nothing to replay.
func (c *Conn) newStream(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, _ grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &clientStream{clientCall: clientCall{conn: c, method: method, options: options}, desc: desc, outer: ctx}
	s.heard.Store(new(outcome))
	s.readHeader = sync.OnceValue(s.receiveHeader)
	err := s.prepare(ctx)
	if err == nil {
		err = s.attempt(ctx, opening{stream: true}, s.open)
	}
	if err != nil {
		s.report(s.heard.Load(), err)
		return nil, err
	}
	s.watch()
	return s, nil
}

// open's errors are link's.
func (s *clientStream) open(o opening) error {
	s.flow = s.conn.newFlow(s.peer, s.maxRecv)
	s.ctx, s.cancel = context.WithCancel(peer.NewContext(s.outer, describe(s.peer)))
	sending, stopSending := context.WithCancel(s.ctx)
	s.sending, s.called = sending, make(chan struct{})
	go func() {
		defer close(s.called)
		defer stopSending()
		s.callErr = s.call(o.appendTo(nil))
		if s.callErr != nil && s.peer.Err() == nil { // else the reader may still have frames, and then finds that out
			s.cancel()
		}
	}()
	runtime.Gosched() // or this goroutine would poll for the answer to a call that has not left
	if firstCredit, err := s.flow.credits.Recv(sending); err == nil {
		firstCredit.Release()
		return nil
	}
	<-s.called
	if s.callErr != nil {
		s.cancel()
		s.flow.close()
	}
	return s.callErr
}

// streamReply answers a stream's link call, after its last frame.
var streamReply = []byte{wireVersion}

// call lasts as long as the handler. It carries the deadline and the cancel, and a graceful stop waits for it.
func (s *clientStream) call(opening []byte) error {
	reply, err := s.peer.Call(s.ctx, s.flow.number, opening)
	defer reply.Release()
	if err == nil && !bytes.Equal(reply.Bytes(), streamReply) {
		return errMalformed
	}
	return err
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
	case s.ctx.Err() != nil:
		<-s.called
		linkErr = cmp.Or(s.callErr, linkErr)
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
		s.flow.close()
		s.fillOptions(s.heard.Load())
	})
	if first { // outside Do, since they may use the stream
		s.runOnFinish(err)
	}
	return s.result
}
