package grpclink_test

import (
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// The script service has the methods that the tests' files declare, which a child
// has too. All their messages are blobs.

type blob = wrapperspb.BytesValue

func text(s string) *blob { return wrapperspb.Bytes([]byte(s)) }

func sized(n int) *blob { return wrapperspb.Bytes(make([]byte, n)) }

var script = grpc.ServiceDesc{ServiceName: "test.Script"}

// unaryMethod declares one as generated code would, and gives its full name.
func unaryMethod(name string, h func(context.Context, *blob) (*blob, error)) string {
	full := "/test.Script/" + name
	handler := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		in := new(blob)
		if err := decode(in); err != nil {
			return nil, err
		}
		if intercept == nil {
			return h(ctx, in)
		}
		return intercept(ctx, in, &grpc.UnaryServerInfo{FullMethod: full}, func(ctx context.Context, in any) (any, error) { return h(ctx, in.(*blob)) })
	}
	script.Methods = append(script.Methods, grpc.MethodDesc{MethodName: name, Handler: handler})
	return full
}

type (
	serverStream = *grpc.GenericServerStream[blob, blob]
	clientStream = *grpc.GenericClientStream[blob, blob]
)

var (
	bothWays = grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	upward   = grpc.StreamDesc{ClientStreams: true}
	downward = grpc.StreamDesc{ServerStreams: true}
)

func streamMethod(name string, kind grpc.StreamDesc, h func(serverStream) error) string {
	kind.StreamName = name
	kind.Handler = func(_ any, s grpc.ServerStream) error {
		return h(&grpc.GenericServerStream[blob, blob]{ServerStream: s})
	}
	script.Streams = append(script.Streams, kind)
	return "/test.Script/" + name
}

func openStream(ctx context.Context, conn anyConn, kind grpc.StreamDesc, method string, options ...grpc.CallOption) (clientStream, error) {
	s, err := conn.NewStream(ctx, &kind, method, options...)
	return &grpc.GenericClientStream[blob, blob]{ClientStream: s}, err
}

// eachReceived runs f until the other side has closed.
func eachReceived(recv func() (*blob, error), f func(*blob) error) error {
	for {
		m, err := recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = f(m)
		}
		if err != nil {
			return err
		}
	}
}

var (
	echo       = unaryMethod("Echo", func(_ context.Context, in *blob) (*blob, error) { return in, nil })
	echoStream = streamMethod("EchoStream", bothWays, func(s serverStream) error { return eachReceived(s.Recv, s.Send) })
)

// channels pass texts between handlers and the test, by a name that the test gives.
var channels sync.Map

func channel(name string) chan string {
	c, _ := channels.LoadOrStore(name, make(chan string, 100))
	return c.(chan string)
}

func (*remote) Listen(name string, heard *string) error { *heard = <-channel(name); return nil }

func (*remote) Tell(name string, _ *bool) error { channel(name) <- ""; return nil }

func (s server) heard(name string) string { return tp.Call[string](s.Process, "Listen", name) }

func (s server) tell(name string) { tp.Call[bool](s.Process, "Tell", name) }

// hold says "begun" on the channel that its request names. It then waits for that
// name with "!" to be told, or says how its context has ended.
var hold = unaryMethod("Hold", func(ctx context.Context, in *blob) (*blob, error) {
	name := string(in.GetValue())
	channel(name) <- "begun"
	select {
	case <-channel(name + "!"):
		return text("released"), nil
	case <-ctx.Done():
		channel(name) <- ctx.Err().Error()
		return nil, ctx.Err()
	}
})
