// Package ucp sends tagged messages over UCX: RDMA, shared memory or TCP.
//
// A [Context] holds the transports. A [Worker] on it has an [Address], which
// peers get by any means and pass to [Worker.Connect] for an [Endpoint] to send
// on. To receive, put an [github.com/ucxrx/ucxrx/rxpool.Pool] on the
// worker, or use [Worker.StartRecv] when sizes are known. [Context.Register] lets
// messages go from and into the program's own memory, whole or in parts.
//
// An Address is also its worker's key, and a peer that has it is trusted as the
// process itself. To talk to UCX programs other than ucxrx, set [Config.NativePeers].
//
// For programs that use them, it also has UCX's active messages, from
// [Endpoint.SendActive] on, and its RMA, from [Context.Expose] on.
//
// A build without cgo, for another system than Linux or with the tag ucxrx_noucx has only
// [Config], [Tag] and the errors that package link shares.
//
// Every zero-valued config works, and every method is safe from any goroutine.
// Nobody has to call a progress function: a goroutine that waits drives the
// worker, and a background loop does when none is waiting.
package ucp
