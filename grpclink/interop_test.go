package grpclink_test

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/ucxrx/ucxrx/grpclink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// TestInterop runs grpc-go's own cases against its own test server. One that
// fails ends its process, so each pair has one to itself.
func TestInterop(t *testing.T) {
	t.Parallel()
	for _, pair := range append(pairs(false), pairs(true)...) {
		t.Run(pair.name(), func(t *testing.T) {
			t.Parallel()
			if !tp.RanApart(t) {
				runInterop(t, pair)
			}
		})
	}
}

func runInterop(t *testing.T, pair Setup) {
	_, conn := connected(t, pair)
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
	t.Run("unimplemented_method", func(t *testing.T) { interop.DoUnimplementedMethod(tp.Context(t), clientConn(conn)) })
}

func clientConn(conn anyConn) *grpc.ClientConn {
	if ours, ok := conn.(*grpclink.Conn); ok {
		return ours.ClientConn()
	}
	return conn.(*grpc.ClientConn)
}
