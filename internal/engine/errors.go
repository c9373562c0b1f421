package engine

import (
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Package ucp documents these.
var (
	ErrPeerGone = errors.New("peer is gone")
	ErrInFlight = errors.New("the message may still arrive")
	ErrCanceled = errors.New("receive was canceled")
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

// endpointError is the error of an endpoint or a send that UCX has failed.
func endpointError(s ucx.Status) error {
	switch s {
	case ucx.NoMemory:
		return fmt.Errorf("ucp: %w", s)
	case ucx.Unsupported:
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
func cannotRegister(ucxLog string) bool { return strings.Contains(ucxLog, registering) }

// SetupError joins the cause, what UCX logged about it and the way out. A
// status alone rarely says what is wrong.
func SetupError(action string, cause error, ucxLog string) error {
	detail := ""
	if ucxLog != "" {
		detail = " (UCX: " + ucxLog + ")"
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

func closedError(what string) error { return fmt.Errorf("ucp: %s is closed: %w", what, net.ErrClosed) }

var (
	errContextClosed  = closedError("context")
	errWorkerClosed   = closedError("worker")
	errEndpointClosed = closedError("endpoint")
	errBufferClosed   = closedError("buffer")
)
