package engine

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/pages"
	"github.com/ucxrx/ucxrx/internal/room"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Advice comes from a measurement, from the errno of the system call that failed
// inside UCX, or from UCX's status. The words of its log count only where nothing
// else says which call failed.

var (
	errOtherErrorMode = errors.New("the peer uses the other error mode: give both ends the same EndpointConfig.NoFailureDetection")
	errNoWay          = errors.New("enable a transport that both ends have, on devices that reach each other")
	errOtherUser      = errors.New("the peer's shared memory belongs to another user: run both as one, or add tcp to Transports at both ends")
	errOtherNetwork   = errors.New("UCX chose shared memory, but its wake-ups cannot reach the peer's network namespace: " +
		"share the namespace, or add tcp to Transports at both ends")
	errOtherPIDs = errors.New("the peer has another PID namespace, across which only the transport sysv works, and only with the fixes: " +
		"share the namespace, or add tcp to Transports at both ends")
	errNoRoute   = errors.New("add a route, or have Config.Devices or UCX_NET_DEVICES at both ends name devices that reach each other")
	errClosedWay = errors.New("if its worker is open, then NAT or a firewall is in the way, or another of its devices is the right one: " +
		"allow its TCP_PORT_RANGE, name that device in Config.Devices or UCX_NET_DEVICES, or use package link, which needs only its own port")
	errLockedMemory = errors.New("raise the locked-memory limit (ulimit -l)")
	errSystemFiles  = errors.New("the system is out of descriptors: raise fs.file-max")
	errSegments     = fmt.Errorf("%w, or set Transports to tcp", room.ErrSegments)
	errDevShm       = errors.New("give /dev/shm more room (--shm-size in a container), or set Transports to tcp")
	errAskForLess   = errors.New("name only what this machine has (Config.Transports and Devices, or UCX_TLS and UCX_NET_DEVICES)")
)

// advise gives the way out of a failure, or nil.
func advise(r ucx.Result) error {
	shared := strings.HasPrefix(r.File, "mm_")
	switch {
	case r.Errno == unix.EMFILE:
		return room.ErrDescriptors
	case r.Errno == unix.ENFILE:
		return errSystemFiles
	case r.Errno == unix.ENOSPC && r.File == "mm_posix.c":
		return errDevShm
	case r.Errno == unix.ENOSPC && r.File == "sys.c":
		return errSegments
	case r.Errno == unix.EACCES && shared:
		return errOtherUser
	case cannotPin(r):
		return errLockedMemory
	}
	if err := room.Measure(workerNeed); err != nil {
		return err
	}
	switch r.Status {
	case ucx.NoMemory, ucx.NoResource:
		if (shared || r.File == "mpool.c") && devShmIsLow() {
			return errDevShm
		}
		return pages.ErrMemory
	case ucx.Unreachable:
		return errNoWay
	case ucx.NoDevice:
		return adviseMissing(r.Log)
	}
	return nil
}

// adviseMissing follows UCX's warning about names that it has no transport or device for.
func adviseMissing(ucxLog string) error {
	if strings.Contains(ucxLog, "'posix'") && devShmIsLow() {
		return errDevShm
	}
	return errAskForLess
}

// devShmIsLow reports that newer releases of UCX would not even try to use it.
func devShmIsLow() bool {
	const least = 24 << 20 // their 16 MiB, and a worker
	var fs unix.Statfs_t
	return unix.Statfs("/dev/shm", &fs) != nil || fs.Blocks > 0 && fs.Bavail*uint64(fs.Bsize) < least
}

// MissingError refuses a context that lacks something that its user has named.
func MissingError(what error, ucxLog string) error {
	return setupError("create context", what, ucxLog, adviseMissing(ucxLog))
}

// cannotPin reports whether an RDMA device refused UCX's own buffers. UCX only
// logs this, and then tries again for ever.
func cannotPin(r ucx.Result) bool {
	return strings.Contains(r.Log, "ibv_reg_mr")
}

// setupError joins the cause, what UCX logged about it and the way out, if any.
func setupError(action string, cause error, ucxLog string, advice error) error {
	err := fmt.Errorf("ucp: %s: %w", action, cause)
	if ucxLog != "" {
		err = fmt.Errorf("%w (UCX: %s)", err, ucxLog)
	}
	if advice != nil {
		err = fmt.Errorf("%w: %w", err, advice)
	}
	return err
}

// failure is the error of a call into UCX that sets something up.
func failure(action string, r ucx.Result) error {
	return setupError(action, r.Status, r.Log, advise(r))
}

// connectFailure is failure for an endpoint, where UCX has one thing that it does not support.
func connectFailure(action string, r ucx.Result) error {
	if r.Status == ucx.Unsupported {
		return setupError(action, r.Status, r.Log, errOtherErrorMode)
	}
	return failure(action, r)
}

// systemFailure is the error of a system call of ours.
func systemFailure(action string, err error) error {
	if errors.Is(err, unix.EMFILE) {
		err = room.ErrDescriptors
	}
	return setupError(action, err, "", nil)
}
