// Package grpclink runs gRPC services over package link: shared memory, RDMA or a socket.
//
// Generated stubs and services stay as they are. [NewClient] takes the place of
// grpc.NewClient, and [NewServer] that of grpc.NewServer. Calls, streams, metadata,
// statuses, deadlines and interceptors behave as in grpc-go.
//
// It does not speak HTTP/2, so both ends need grpclink, and there are no resolvers,
// balancers or proxies. For TLS, set that of the link.Config.
//
// Every zero-valued config works. A Conn and a Server are safe from any goroutine;
// streams have grpc-go's rules.
package grpclink
