package engine

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/errs"
	"github.com/ucxrx/ucxrx/internal/room"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Package ucp documents these.
var (
	ErrPeerGone = errs.ErrPeerGone
	ErrInFlight = errs.ErrInFlight
	ErrCanceled = errors.New("receive was canceled")
	ErrRefused  = errors.New("the peer refused the message")
	ErrWedged   = errors.New("worker is wedged")
)

// RecvError is the error of a receive that this side did not cancel.
func RecvError(s ucx.Status) error {
	switch s {
	case ucx.OK:
		return nil
	case ucx.Truncated:
		return s
	default:
		return fmt.Errorf("%w: its message did not arrive whole (%w)", ErrPeerGone, s)
	}
}

// refusalError is the error of an active message that a C peer has not fetched.
func refusalError(s ucx.Status) error {
	return fmt.Errorf("ucp: %w (%w): its handler returned an error, or it has none for this id", ErrRefused, s)
}

// failure is the error of an endpoint or a send that UCX has failed.
func (ep *Endpoint) failure(s ucx.Status) error {
	switch {
	case s == ucx.NoMemory:
		return failure("send", ucx.Result{Status: s})
	case s == ucx.Unsupported:
		return fmt.Errorf("ucp: %w: %w", s, errOtherErrorMode)
	case s == ucx.Unguarded:
		return fmt.Errorf("ucp: %w", address.ErrNativePeer)
	case ep.tried != "" && !ep.heard():
		return unreachedError(ep.tried)
	case ep.w.sockets.cutting:
		return errSilent
	}
	if s == ucx.NoSegment { // which has gone with the peer, unless this process has no room for it
		if limit := room.Measure(connectionNeed); limit != nil {
			return systemFailure("attach the peer's shared memory", limit)
		}
	}
	return fmt.Errorf("ucp: %w (%w)", ErrPeerGone, s)
}

// unreachedError is for a peer on another host whose TCP port has never answered.
func unreachedError(tried string) error {
	return fmt.Errorf("ucp: %w, or %w: nothing took a connection at %s: %w", ErrPeerGone, ucx.Unreachable, tried, errClosedWay)
}

func (ep *Endpoint) silenceError(limit time.Duration) error {
	where := ""
	if ep.tried != "" {
		where = " from " + ep.tried
	}
	return fmt.Errorf("ucp: %w: no answer in %v%s: it is stopped, cut off, not receiving while its pools "+
		"are full, or in the other error mode (see EndpointConfig)", ErrPeerGone, limit, where)
}

func zeroError(what, maker string) error {
	return fmt.Errorf("ucp: the %s is a zero value: get one from %s", what, maker)
}

func closedError(what string) error { return fmt.Errorf("ucp: %s is closed: %w", what, net.ErrClosed) }

var (
	errZeroContext    = zeroError("Context", "NewContext")
	errZeroWorker     = zeroError("Worker", "Context.NewWorker")
	errContextClosed  = closedError("context")
	errWorkerClosed   = closedError("worker")
	errEndpointClosed = closedError("endpoint")

	// ErrBufferClosed is for an operation on a Buffer after its Close.
	ErrBufferClosed = closedError("buffer")
)
