package grpclink

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Calls that waited for a handler in link's queue would fill its window, and so hold up calls
// that need none. So each waits on one of link's goroutines, and these limits always leave some free.
const (
	linkHandlers = 1 << 16
	mostHandlers = 1 << 15
	mostWaiting  = 1 << 14
	waitingBytes = 256 << 20
)

// gate holds a server to MaxHandlers. Calls pass it in the order in which they come.
type gate struct {
	running chan struct{}
	waiting atomic.Int64 // bytes
}

var errBusy = status.Error(codes.ResourceExhausted, "grpclink: too many calls wait for a handler: try later, or raise the server's MaxHandlers")

// tryEnter is enter if that need not wait, and else reports false.
func (g *gate) tryEnter() bool {
	select {
	case g.running <- struct{}{}:
		return true
	default:
		return false
	}
}

// enter's caller calls leave, unless it fails.
func (g *gate) enter(ctx context.Context, requestSize int) error {
	if g.tryEnter() {
		return nil
	}
	charge := int64(max(requestSize, waitingBytes/mostWaiting))
	defer g.waiting.Add(-charge)
	if before := g.waiting.Add(charge) - charge; before >= waitingBytes {
		return errBusy
	}
	select {
	case g.running <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *gate) leave() { <-g.running }
