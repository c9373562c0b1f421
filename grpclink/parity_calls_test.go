package grpclink_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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

var parityCases = slices.Concat(unaryCases, streamCases, optionCases, securityCases, configCases, statsCases, lifeCases)

// unaryCase has a handler of its own, which it calls with "in".
func unaryCase(name, want string, h func(context.Context) (*blob, error)) parityCase {
	method := unaryMethod(name, func(ctx context.Context, _ *blob) (*blob, error) { return h(ctx) })
	return parityCase{name: name, want: want, run: func(p *probe) { p.call(method, text("in")) }}
}

func failing(name, want string, err error) parityCase {
	return unaryCase(name, want, func(context.Context) (*blob, error) { return nil, err })
}

func withDetails() error {
	st, _ := status.New(codes.FailedPrecondition, "!detailed").WithDetails(wrapperspb.String("one"), wrapperspb.Int32(2))
	return st.Err()
}

func codesOf(errs ...error) *blob {
	var all []string
	for _, err := range errs {
		all = append(all, status.Code(err).String())
	}
	return text(strings.Join(all, " "))
}

// seenBy is what a handler finds in its context, but for what names the implementation or a port.
func seenBy(ctx context.Context) *blob {
	md, _ := metadata.FromIncomingContext(ctx)
	agents := len(md["user-agent"])
	md.Delete("user-agent")
	md.Delete("grpc-accept-encoding") // the fast path accepts none
	method, _ := grpc.Method(ctx)
	from, _ := peer.FromContext(ctx)
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	return text(fmt.Sprintf("%s %s, %d agent, from %s to %v, deadline %v, auth %s",
		method, inFull(md), agents, from.Addr.Network(), from.LocalAddr, left > 0 && left <= tp.Patience+time.Second, describeAuth(from.AuthInfo)))
}

var (
	inspect = unaryMethod("Inspect", func(ctx context.Context, _ *blob) (*blob, error) { return seenBy(ctx), nil })

	badHeader = unaryMethod("BadHeader", func(ctx context.Context, in *blob) (*blob, error) {
		name, key, _ := strings.Cut(string(in.GetValue()), " ")
		channel(name) <- describe(grpc.SetHeader(ctx, metadata.MD{key: {map[string]string{"line": "a\r\nb"}[key]}}))
		return in, nil
	})

	headerThenHold = unaryMethod("HeaderThenHold", func(ctx context.Context, in *blob) (*blob, error) {
		err := errors.Join(grpc.SendHeader(ctx, metadata.Pairs("early", "yes")), grpc.SetTrailer(ctx, metadata.Pairs("late", "yes")))
		channel(string(in.GetValue())) <- describe(err)
		<-ctx.Done()
		return nil, ctx.Err()
	})
)

var unaryCases = []parityCase{
	unaryCase("success", "call: OK [out]", func(context.Context) (*blob, error) { return text("out"), nil }),
	unaryCase("nil-response", "call: OK []", func(context.Context) (*blob, error) { return nil, nil }),
	failing("status", `NotFound "!missing"`, status.Error(codes.NotFound, "!missing")),
	failing("plain-error", `Unknown "!plain"`, errors.New("!plain")),
	failing("wrapped-status", `Aborted "!outer: rpc error`, fmt.Errorf("!outer: %w", status.Error(codes.Aborted, "inner"))),
	failing("context-error", "DeadlineExceeded", fmt.Errorf("!late: %w", context.DeadlineExceeded)),
	failing("unknown-code", "Code(77)", status.Error(77, "!odd")),
	failing("odd-text", "\ufffd\ufffd", status.Error(codes.Aborted, "!100% \xff\xfe\x00\n☺")),
	failing("long-text", "end", status.Error(codes.Aborted, "!"+strings.Repeat("long ", kib)+"end")),
	failing("details", "Int32Value", withDetails()),
	unaryCase("header-and-trailer", `"h":["1" "2" "3"]`, func(ctx context.Context) (*blob, error) {
		return codesOf(
			grpc.SetHeader(ctx, metadata.Pairs("h", "1", "h-bin", "\x00\xff", "empty", "")),
			grpc.SetHeader(ctx, metadata.Pairs("H", "2", "h", "3", "content-type", "mine", "grpc-status", "5")),
			grpc.SetTrailer(ctx, metadata.Pairs("t", "1", "grpc-message", "mine")),
			grpc.SetTrailer(ctx, metadata.Pairs("t", "2"))), nil
	}),
	unaryCase("header-and-trailer-in-failure", `"t":["1"]`, func(ctx context.Context) (*blob, error) {
		_, _ = grpc.SetHeader(ctx, metadata.Pairs("h", "1")), grpc.SetTrailer(ctx, metadata.Pairs("t", "1"))
		return text("dropped"), withDetails()
	}),
	unaryCase("trailer-alone-in-failure", "nil true", func(ctx context.Context) (*blob, error) {
		_ = grpc.SetTrailer(ctx, metadata.Pairs("t", "1"))
		return nil, status.Error(codes.Aborted, "!no")
	}),
	unaryCase("empty-header-in-failure", "nil false", func(ctx context.Context) (*blob, error) {
		_ = grpc.SendHeader(ctx, nil)
		return nil, status.Error(codes.Aborted, "!no")
	}),
	unaryCase("header-twice", "[OK OK Internal Internal OK]", func(ctx context.Context) (*blob, error) {
		md := metadata.Pairs("h", "1")
		return codesOf(grpc.SetHeader(ctx, md), grpc.SendHeader(ctx, md), grpc.SendHeader(ctx, md), grpc.SetHeader(ctx, md), grpc.SetHeader(ctx, nil)), nil
	}),
	unaryCase("header-that-is-not-checked", `"h":["é"]`, func(ctx context.Context) (*blob, error) {
		md := metadata.MD{"h": {"é"}, "odd!key": {"1"}}
		return codesOf(grpc.SetHeader(ctx, md), grpc.SendHeader(ctx, md), grpc.SetTrailer(ctx, md)), nil
	}),
	{name: "header-that-cannot-be-carried", want: "Internal []\nserver: OK", run: func(p *probe) {
		for _, key := range []string{"Upper", "line"} {
			p.callOnly(badHeader, text(p.Name()+" "+key))
			p.listen(p.Name())
		}
	}},
	{name: "context-of-a-handler", want: `"k":["1" "2"] "k-bin":["\x00\xff"]], 1 agent, from tcp to SERVER, deadline true`, run: func(p *probe) {
		p.ctx = metadata.NewOutgoingContext(p.ctx, metadata.Pairs("k", "1", "k-bin", "\x00\xff", "te", "no", "user-agent", "mine", ":path", "no"))
		p.ctx = metadata.AppendToOutgoingContext(p.ctx, "K", "2")
		p.call(inspect, text(""))
	}},
	{name: "no-deadline", want: "deadline false", run: func(p *probe) {
		p.ctx = p.Context()
		p.call(inspect, text(""))
	}},
	{name: "unix-socket", want: `":authority":["localhost"]`, setup: &Setup{Network: "unix"}, run: func(p *probe) { p.call(inspect, text("")) }},
	{name: "invalid-metadata", want: "Internal", http2: true, run: func(p *probe) {
		ctx := p.ctx
		for _, md := range []metadata.MD{{"a b": {"1"}}, {"": {"1"}}, {"k": {"line\n"}}, {"k": {"é"}}} {
			p.ctx = metadata.NewOutgoingContext(ctx, md)
			p.call(echo, text(""))
		}
	}},
	{name: "unknown-methods", want: `Unimplemented "unknown method None for service test.Script"`, run: func(p *probe) {
		for _, method := range []string{"/test.Script/None", "/no.Service/Echo", "/nothing"} {
			p.call(method, text(""))
			p.drain(p.open(bothWays, method))
		}
	}},
	{name: "request-cannot-be-marshaled", want: "error while marshaling", run: func(p *probe) { p.call(echo, 42) }},
	{name: "response-cannot-be-unmarshaled", want: "failed to unmarshal", run: func(p *probe) {
		p.note("%s", describe(p.conn.Invoke(p.ctx, echo, text("\xff"), new(wrapperspb.StringValue))))
	}},
	{name: "large", want: "4000000 bytes", run: func(p *probe) { p.call(echo, sized(4_000_000)) }},
	{name: "cancelled-before", want: "Canceled", http2: true, run: func(p *probe) {
		ctx, cancel := context.WithCancel(p.ctx)
		p.call(echo, text(""))
		cancel()
		p.ctx = ctx
		p.call(echo, text(""))
		p.note("%s", describe(second(openStream(ctx, p.conn, bothWays, echoStream))))
	}},
	{name: "expired-before", want: "DeadlineExceeded", http2: true, run: func(p *probe) {
		p.ctx = tp.Within(p, -time.Second)
		p.call(echo, text(""))
	}},
	{name: "cancelled-meanwhile", want: "server: context canceled", run: func(p *probe) {
		var cancel context.CancelFunc
		p.ctx, cancel = context.WithCancel(p.ctx)
		done := later(func() error { p.call(hold, text(p.Name())); return nil })
		p.server.heard(p.Name())
		cancel()
		require.NoError(p, tp.Await(p, done))
		p.listen(p.Name())
	}},
	{name: "deadline-passes", want: "DeadlineExceeded", run: func(p *probe) {
		p.ctx = tp.Within(p, 20*time.Millisecond)
		p.callOnly(hold, text(p.Name()))
	}},
	{name: "header-and-then-no-answer", want: `"early":["yes"]`, run: func(p *probe) {
		ctx := p.ctx
		var cancel context.CancelFunc
		p.ctx, cancel = context.WithCancel(ctx)
		done := later(func() error { p.call(headerThenHold, text(p.Name())); return nil })
		p.server.heard(p.Name())
		require.NoError(p, download(8)(ctx, p.conn, 1)) // its frames come behind that header
		cancel()
		require.NoError(p, tp.Await(p, done))
	}},
}
