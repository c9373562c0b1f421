package grpclink_test

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The script service has the methods that the tests' files declare, which a child
// has too. All their messages are blobs.

type blob = wrapperspb.BytesValue

func text(s string) *blob { return wrapperspb.Bytes([]byte(s)) }

func sized(n int) *blob { return wrapperspb.Bytes(make([]byte, n)) }

var script = grpc.ServiceDesc{ServiceName: "test.Script"}

func scriptService() *grpc.ServiceDesc { return &script }

// unaryMethod declares one as generated code would, and gives its full name.
func unaryMethod(name string, h func(context.Context, *blob) (*blob, error)) string {
	full := "/test.Script/" + name
	handler := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC's order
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

func serverInterceptors() ([]grpc.UnaryServerInterceptor, []grpc.StreamServerInterceptor) {
	return nil, nil
}
