// Package link serves many clients over UCX: connections, the identity of
// senders, request and reply, and flow control.
//
// A [Node] listens on, or dials, an ordinary socket, over which two nodes agree
// on a UCX connection. Messages then travel by shared memory, RDMA or TCP, and
// the socket tells each side at once when the other has gone.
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
