package ucp

import (
	"net"

	"github.com/ucxrx/ucxrx/internal/errs"
)

// Errors for errors.Is. Package link gives these too, so every build has them.
var (
	// ErrClosed means that this side closed the object, or one above it.
	ErrClosed = net.ErrClosed
	// ErrPeerGone means that the peer died, closed its side or never answered.
	// UCX does not tell these apart.
	ErrPeerGone = errs.ErrPeerGone
	// ErrInFlight comes with the error of a Send whose wait ended after its
	// message had started. That message may still arrive; without it, none will.
	ErrInFlight = errs.ErrInFlight
)
