package grpclink

import (
	"context"

	"google.golang.org/grpc"
)

// Each gives nil for an empty list.

func chainUnary(list []grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	if len(list) == 0 {
		return nil
	}
	outer, inner := list[0], chainUnary(list[1:])
	if inner == nil {
		return outer
	}
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return outer(ctx, request, info, func(ctx context.Context, request any) (any, error) { return inner(ctx, request, info, handler) })
	}
}

func chainStream(list []grpc.StreamServerInterceptor) grpc.StreamServerInterceptor {
	if len(list) == 0 {
		return nil
	}
	outer, inner := list[0], chainStream(list[1:])
	if inner == nil {
		return outer
	}
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return outer(service, stream, info, func(service any, stream grpc.ServerStream) error { return inner(service, stream, info, handler) })
	}
}
