// Package link serves many clients: connections, the identity of
// senders, request and reply, and flow control.
//
// A [Node] listens on, or dials, an ordinary socket, with TLS if you like, and opens no
// other port. Over it two nodes agree on the best route that works between them: shared
// memory or RDMA, through UCX, or else the socket itself. Built without cgo, for macOS or
// with the tag ucxrx_noucx, the package needs no UCX and uses the socket alone.
//
// A server answers calls with [Node.Handle], and makes way for its successor with
// [Node.Shutdown]. A [Client] calls it through such restarts. Beneath these are
// [Node.Dial], [Node.Recv] and [Peer.Send]. A [Mailbox] takes one tag aside, and a
// [Stream] carries messages both ways beside one call.
//
// Bulk data need not become messages. A [Region] is the program's own memory, which
// peers that have its key reach with [Peer.Read] and [Peer.Write].
//
// While both ends live, nothing is lost or truncated, each peer's messages and replies
// arrive in the order sent, and a receiver's memory stays within a budget.
//
// Every zero-valued config works, and every method is safe from any goroutine.
package link
