package grpclink_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/ucxrx/ucxrx/grpclink"
	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// TestInterop runs grpc-go's own cases against its own test server. One that
// fails ends its process, so each transport has one to itself.
func TestInterop(t *testing.T) {
	t.Parallel()
	testlink.Each(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		srv, conn := connected(t, Setup{Transport: transport})
		for name, run := range map[string]func(context.Context, testpb.TestServiceClient, ...grpc.CallOption){
			"empty_unary":                 interop.DoEmptyUnaryCall,
			"large_unary":                 interop.DoLargeUnaryCall,
			"client_streaming":            interop.DoClientStreaming,
			"server_streaming":            interop.DoServerStreaming,
			"ping_pong":                   interop.DoPingPong,
			"empty_stream":                interop.DoEmptyStream,
			"timeout_on_sleeping_server":  interop.DoTimeoutOnSleepingServer,
			"cancel_after_begin":          interop.DoCancelAfterBegin,
			"cancel_after_first_response": interop.DoCancelAfterFirstResponse,
			"custom_metadata":             interop.DoCustomMetadata,
			"status_code_and_message":     interop.DoStatusCodeAndMessage,
			"special_status_message":      interop.DoSpecialStatusMessage,
		} {
			t.Run(name, func(t *testing.T) {
				for range tp.Rounds(100) {
					run(tp.Context(t), testpb.NewTestServiceClient(conn))
				}
			})
		}
		t.Run("unimplemented_service", func(t *testing.T) {
			interop.DoUnimplementedService(tp.Context(t), testpb.NewUnimplementedServiceClient(conn))
		})
		t.Run("unimplemented_method", func(t *testing.T) { // which takes the ClientConn that an interceptor gets
			var front *grpc.ClientConn
			peek := func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, next grpc.UnaryInvoker, options ...grpc.CallOption) error {
				front = cc
				return next(ctx, method, in, out, cc, options...)
			}
			conn := srv.dial(t, grpclink.ClientConfig{UnaryInterceptors: []grpc.UnaryClientInterceptor{peek}})
			interop.DoEmptyUnaryCall(tp.Context(t), testpb.NewTestServiceClient(conn))
			require.Equal(t, srv.Address, front.Target())
			interop.DoUnimplementedMethod(tp.Context(t), front)
		})
	})
}
