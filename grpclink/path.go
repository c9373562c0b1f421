package grpclink

import (
	"context"

	"google.golang.org/grpc"
)

// Path is the way that a call takes.
type Path string

// HTTP2 is ordinary gRPC. The others are the fast path, by link.Peer.Route.
const (
	HTTP2        Path = "http2"
	SharedMemory Path = "memory"
	RDMA         Path = "rdma"
	Socket       Path = "socket"
)

// OnPath is a call option that has f told the call's path, before anything is sent.
// A call that a stopping server has refused begins again, and f is then told again.
func OnPath(f func(Path)) grpc.CallOption { return onPath{tell: f} }

type onPath struct {
	grpc.EmptyCallOption
	tell func(Path)
}

// UseHTTP2 is a call option that keeps a call off the fast path.
func UseHTTP2() grpc.CallOption { return useHTTP2{} }

type useHTTP2 struct{ grpc.EmptyCallOption }

// PathFromContext is the path of the call for which a server's handler, interceptor
// or stats handler has this context.
func PathFromContext(ctx context.Context) Path {
	if path, fast := ctx.Value(pathKey{}).(Path); fast {
		return path
	}
	return HTTP2
}

type pathKey struct{}
