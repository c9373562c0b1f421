// Package grpclink is gRPC with a faster path: package link, over shared memory, RDMA or a socket.
//
// Generated stubs and services stay as they are. [NewClient] takes the place of
// grpc.NewClient, and [NewServer] that of grpc.NewServer. Both hold the real thing, so they
// talk to any gRPC peer, and servers and clients can be switched over in any order.
//
// A call takes the fast path where both ends have grpclink, and else goes over HTTP/2. It
// behaves as in grpc-go on either, and all of a config applies to both. [OnPath] and
// [PathFromContext] tell which it has taken.
//
// Every zero-valued config works. A Conn and a Server are safe from any goroutine;
// streams have grpc-go's rules.
package grpclink
