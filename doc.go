// Package ucxrx is messaging for Go over UCX (RDMA, shared memory, TCP), with Go's
// slices, contexts and errors.
//
// This package only links UCX. Import one of these:
//
//   - [github.com/ucxrx/ucxrx/link] has servers, clients, calls and regions, also without UCX.
//   - [github.com/ucxrx/ucxrx/ucp] has workers, endpoints and sends, active messages and RMA.
//   - [github.com/ucxrx/ucxrx/rxpool] receives tagged messages of any size.
//   - [github.com/ucxrx/ucxrx/job] finds the ranks of a job under a launcher.
//   - [github.com/ucxrx/ucxrx/grpclink], a module of its own, runs gRPC services.
package ucxrx
