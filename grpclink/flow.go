package grpclink

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/link"
)

// A data frame costs its size in units, rounded up. A sender waits while a window
// of them is untaken, so a stream that nobody reads holds that and one message.
const (
	unit   = 16 << 10
	window = 16
	// creditStep is how much a receiver takes before it says so in a frame of its own.
	creditStep = 4
)

func cost(size int) uint32 { return uint32((size + unit - 1) / unit) }

// flow carries the messages of one stream, both ways. It is the same at both ends.
// Every frame is taken from link at once, so no stream holds another back.
type flow struct {
	ctx    context.Context
	peer   *link.Peer
	number uint32

	mu    sync.Mutex
	cause error // why it has ended, or nil
	in    inflow
	out   outflow
}

func newFlow(ctx context.Context, peer *link.Peer) *flow {
	f := &flow{ctx: ctx, peer: peer}
	f.in.arrived.L, f.out.changed.L = &f.mu, &f.mu
	return f
}

var errOverrun = status.Error(codes.Internal, "grpclink: the peer broke a stream's flow control")

// receive does not keep the frame's body.
func (f *flow) receive(fr frame) {
	body := keep(fr)
	f.mu.Lock()
	if f.cause == nil && !(f.out.credit(fr.taken) && f.in.add(fr, body)) {
		f.endLocked(errOverrun)
	}
	f.sendDue()
	woke := f.in.waiting || f.out.waiting
	f.mu.Unlock()
	if woke {
		yield()
	}
}

// end fails the writer with cause, and the reader once it has had what has arrived.
// Only the first cause counts.
func (f *flow) end(cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endLocked(cause)
}

func (f *flow) endLocked(cause error) {
	if f.cause == nil {
		f.cause = cause
	}
	f.in.arrived.Broadcast()
	f.out.changed.Broadcast()
}
