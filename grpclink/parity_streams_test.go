package grpclink_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// streamCase has a handler of its own, and only receives from it.
func streamCase(name, want string, h func(serverStream) error) parityCase {
	method := streamMethod(name, bothWays, h)
	return parityCase{name: name, want: want, run: func(p *probe) { p.drain(p.open(bothWays, method)) }}
}

var (
	// report echoes a channel's name, and says there how its stream has ended.
	report = streamMethod("Report", bothWays, func(s serverStream) error {
		name, err := s.Recv()
		if err != nil {
			return err
		}
		_ = s.SetHeader(metadata.Pairs("h", "1"))
		s.SetTrailer(metadata.Pairs("t", "1"))
		_ = s.Send(name)
		err = eachReceived(s.Recv, s.Send)
		if err != nil {
			<-s.Context().Done()
			channel(string(name.GetValue())) <- fmt.Sprintf("%s, then %v", describe(err), s.Send(name) != nil)
		}
		return err
	})
	headerFirst = streamMethod("HeaderFirst", bothWays, func(s serverStream) error {
		return errors.Join(s.SendHeader(metadata.Pairs("h", "1")), eachReceived(s.Recv, s.Send))
	})
	refuseAtOnce = streamMethod("RefuseAtOnce", bothWays, func(serverStream) error { return status.Error(codes.PermissionDenied, "!no") })
	replyTimes   = streamMethod("ReplyTimes", bothWays, func(s serverStream) error {
		times, err := s.Recv()
		return errors.Join(err, repeat(len(times.GetValue()), func() error { return s.Send(text("")) }))
	})
	ignoreBadInput = streamMethod("IgnoreBadInput", bothWays, func(s serverStream) error {
		_ = s.RecvMsg(new(wrapperspb.StringValue))
		<-s.Context().Done()
		return nil
	})
)

var streamCases = []parityCase{
	streamCase("no-messages", "recv: EOF []\nheader map[], nil true", func(serverStream) error { return nil }),
	streamCase("header-without-messages", `"h":["1"]`, func(s serverStream) error { return s.SetHeader(metadata.Pairs("h", "1")) }),
	streamCase("messages-then-failure", "[2]\nrecv: FailedPrecondition", func(s serverStream) error {
		_ = s.SetHeader(metadata.Pairs("h", "1"))
		_, _ = s.Send(text("1")), s.Send(text("2"))
		s.SetTrailer(metadata.Pairs("t", "1"))
		_ = grpc.SetTrailer(s.Context(), metadata.Pairs("t", "2"))
		return withDetails()
	}),
	streamCase("handler-returns-EOF", "recv: Unknown", func(serverStream) error { return io.EOF }),
	streamCase("header-too-late", "[Internal Internal Internal]", func(s serverStream) error {
		md := metadata.Pairs("h", "1")
		_ = s.Send(text("first"))
		return s.Send(codesOf(s.SetHeader(md), s.SendHeader(md), grpc.SetHeader(s.Context(), md)))
	}),
	streamCase("invalid-header", "[Internal Internal]", func(s serverStream) error {
		md := metadata.MD{"Upper": {"1"}}
		return s.Send(codesOf(s.SetHeader(md), s.SendHeader(md)))
	}),
	streamCase("context-of-a-stream", "/test.Script/context-of-a-stream", func(s serverStream) error { return s.Send(seenBy(s.Context())) }),
	streamCase("response-cannot-be-marshaled", "error while marshaling", func(s serverStream) error {
		_ = s.SendMsg(42)
		return nil
	}),
	{name: "both-ways", want: "[b]\nrecv: OK [1048576 bytes]\nrecv: EOF", run: func(p *probe) {
		s := p.open(bothWays, echoStream)
		p.send(s, "a")
		_ = p.recv(s)
		p.send(s, "", "b")
		require.NoError(p, errors.Join(s.Send(sized(mib)), s.CloseSend(), s.CloseSend()))
		p.drain(s)
		_ = p.recv(s)
		from, _ := peer.FromContext(s.Context())
		p.note("from %v, ended %v", from.Addr, s.Context().Err())
	}},
	{name: "upward", want: "recv: OK [3]", run: func(p *probe) {
		s := p.open(upward, sink)
		p.send(s, "a", "bc")
		require.NoError(p, s.CloseSend())
		_ = p.recv(s)
		p.noteEnd(s)
	}},
	{name: "downward", want: "recv: EOF", run: func(p *probe) {
		s := p.open(downward, source)
		p.send(s, "3 2000")
		p.drain(s)
	}},
	{name: "header-before-any-message", want: `"h":["1"]`, run: func(p *probe) {
		header, err := p.open(bothWays, headerFirst).Header()
		p.note("%s %v", inFull(header), err)
	}},
	{name: "header-of-a-refused-stream", want: "true <nil>\nrecv: PermissionDenied", run: func(p *probe) {
		s := p.open(bothWays, refuseAtOnce)
		header, err := s.Header()
		p.note("%v %v", header == nil, err)
		p.drain(s)
	}},
	{name: "stream-used-as-it-finishes", want: "finished: true <nil>", run: func(p *probe) {
		var s clientStream
		s = p.open(bothWays, "/no.Service/Echo", grpc.OnFinish(func(error) {
			header, err := s.Header()
			p.note("finished: %v %v %s", header == nil, err, inFull(s.Trailer()))
		}))
		_ = p.recv(s)
	}},
	{name: "send-to-a-refused-stream", want: "send: EOF\nrecv: PermissionDenied", run: func(p *probe) {
		s := p.open(bothWays, refuseAtOnce)
		p.note("send: %s", describe(repeat(1<<20, func() error { return s.Send(sized(kib)) })))
		p.drain(s)
	}},
	{name: "one-request-to-a-refused-stream", want: "send: OK\nrecv: PermissionDenied", run: func(p *probe) {
		s := p.open(downward, refuseAtOnce)
		_, _ = s.Header()
		p.note("send: %s", describe(s.Send(text(""))))
		p.drain(s)
	}},
	{name: "send-after-close", want: "send: Internal", run: func(p *probe) {
		s := p.open(bothWays, headerFirst)
		require.NoError(p, s.CloseSend())
		p.note("send: %s", describe(s.Send(text(""))))
	}},
	{name: "request-cannot-be-unmarshaled", want: "failed to unmarshal", run: func(p *probe) {
		s := p.open(bothWays, ignoreBadInput)
		p.send(s, "\xff")
		p.drain(s)
	}},
	{name: "stream-cancelled", want: "server: Canceled, then true", run: func(p *probe) {
		var cancel context.CancelFunc
		p.ctx, cancel = context.WithCancel(p.ctx)
		s := p.open(bothWays, report)
		p.send(s, p.Name())
		require.NoError(p, second(s.Recv()))
		cancel()
		p.drain(s)
		p.note("send: %s", describe(s.Send(text(""))))
		p.listen(p.Name())
	}},
	{name: "header-that-was-never-read", want: `"early":["yes"]`, run: func(p *probe) {
		ctx, finished := p.ctx, make(chan error, 1)
		var cancel context.CancelFunc
		p.ctx, cancel = context.WithCancel(ctx)
		s := p.open(bothWays, headerThenHold, grpc.OnFinish(func(err error) { finished <- err }))
		p.send(s, p.Name())
		require.NoError(p, s.CloseSend())
		p.server.heard(p.Name())
		require.NoError(p, download(8)(ctx, p.conn, 1)) // its frames come behind that header
		cancel()
		p.note("finished: %s", describe(tp.Await(p, finished)))
		p.drain(s)
	}},
	{name: "stream-expires", want: "DeadlineExceeded", run: func(p *probe) {
		s, err := openStream(tp.Within(p, 20*time.Millisecond), p.conn, bothWays, echoStream)
		if err == nil {
			_, err = s.Recv()
		}
		p.note("%s", describe(err))
	}},
	{name: "stream-to-a-unary-method", want: "recv: OK [in]\nrecv: EOF", run: func(p *probe) {
		s := p.open(bothWays, echo)
		p.send(s, "in")
		require.NoError(p, s.CloseSend())
		p.drain(s)
	}},
	{name: "unary-call-to-a-stream", want: "call: OK [in]", run: func(p *probe) { p.call(echoStream, text("in")) }},
	{name: "wrong-number-of-responses", want: "call: Internal []\nrecv: Internal []\ncall: OK []\nrecv: OK []\ncall: Internal []\nrecv: Internal", run: func(p *probe) {
		for _, times := range []string{"", "1", "22"} {
			p.callOnly(replyTimes, text(times))
			s := p.open(upward, replyTimes)
			p.send(s, times)
			_ = p.recv(s)
		}
	}},
	{name: "wrong-number-of-requests", want: "recv: Internal", run: func(p *probe) {
		for _, requests := range [][]string{nil, {"1 1", "1 1"}} {
			s := p.open(bothWays, source)
			p.send(s, requests...)
			require.NoError(p, s.CloseSend())
			p.drain(s)
		}
	}},
}
