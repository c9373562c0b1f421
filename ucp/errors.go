package ucp

import (
	"errors"
	"fmt"
	"net"
	"strings"
)

// Errors for errors.Is.
var (
	// ErrClosed means that this side closed the object, or one above it.
	ErrClosed = net.ErrClosed
	// ErrTruncated means that a message was larger than its buffer. UCX has
	// destroyed it, and its sender saw success.
	ErrTruncated error = statusTruncated
	// ErrUnreachable means that no transport leads to the peer.
	ErrUnreachable error = statusUnreachable
	// ErrPeerGone means that the peer died, closed its side or never answered.
	// UCX does not tell these apart.
	ErrPeerGone = errors.New("peer is gone")
	// ErrInFlight comes with the error of a Send whose wait ended after its
	// message had started. That message may still arrive; without it, none will.
	ErrInFlight = errors.New("the message may still arrive")
	// ErrCanceled is the result of a receive that Cancel withdrew.
	ErrCanceled = errors.New("receive was canceled")
	// ErrWedged means that the worker hears nothing more over shared memory,
	// because a sender was killed or stopped while writing to it.
	ErrWedged = errors.New("worker is wedged")
)

// status is a ucs_status_t.
type status int8

func (s status) Error() string { return strings.ToLower(cStatusText(s)) }

// recvError is the error of a receive that this side did not cancel.
func (s status) recvError() error {
	switch s {
	case statusOK:
		return nil
	case statusTruncated:
		return ErrTruncated
	default:
		return fmt.Errorf("%w: its message did not arrive whole (%w)", ErrPeerGone, s)
	}
}

// endpointError is the error of an endpoint or a send that UCX has failed.
func (s status) endpointError() error {
	switch s {
	case statusNoMemory:
		return fmt.Errorf("ucp: %w", s)
	case statusUnsupported:
		return fmt.Errorf("ucp: %w: %s", s, otherErrorMode)
	default:
		return fmt.Errorf("ucp: %w (%w)", ErrPeerGone, s)
	}
}

const (
	otherErrorMode = "the peer uses the other error mode: give both ends the same EndpointConfig.NoFailureDetection"
	askForLess     = "name only what this machine has (Config.Transports and Devices, or UCX_TLS and UCX_NET_DEVICES)"
	registering    = "ibv_reg_mr"
	moreLocked     = "raise the locked-memory limit (ulimit -l)"
	moreShm        = "give /dev/shm more room (--shm-size in a container), or set Transports to tcp"
)

// hints pair a phrase from UCX or the system with the way out.
var hints = []struct{ phrase, hint string }{
	{"error handling level mismatch", otherErrorMode},
	{"too many open files", "raise the descriptor limit (ulimit -n)"},
	{"locked memory", moreLocked},
	{registering, moreLocked},
	{"shared memory", moreShm},
	{"/dev/shm", moreShm},
	{"'posix' is not available", moreShm},
	{"is not available", askForLess},
	{"are not available", askForLess},
	{"cannot allocate memory", "check the address-space limit (ulimit -v) and vm.overcommit_memory"},
	{"no active messages transport", "enable a transport that both ends have, on devices that reach each other"},
}

// cannotRegister reports whether an RDMA device refused UCX's own buffers. UCX
// only logs this, and then tries again for ever.
func cannotRegister(said string) bool { return strings.Contains(said, registering) }

// setupError joins the cause, what UCX logged about it and the way out. A
// status alone rarely says what is wrong.
func setupError(action string, cause error, said string) error {
	detail := ""
	if said != "" {
		detail = " (UCX: " + said + ")"
	}
	all := strings.ToLower(cause.Error() + detail)
	for _, h := range hints {
		if strings.Contains(all, h.phrase) {
			detail += ": " + h.hint
			break
		}
	}
	return fmt.Errorf("ucp: %s: %w%s", action, cause, detail)
}

func closedError(what string) error { return fmt.Errorf("ucp: %s is closed: %w", what, ErrClosed) }

var (
	errContextClosed  = closedError("context")
	errWorkerClosed   = closedError("worker")
	errEndpointClosed = closedError("endpoint")
	errBufferClosed   = closedError("buffer")
)
