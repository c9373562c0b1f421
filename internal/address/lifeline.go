package address

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Over shared memory UCX only polls whether the peer's process exists. It
// misses zombies, workers closed in a living process and deaths during
// wire-up. So each worker holds the only write end of a pipe, its lifeline. A
// peer on the same machine opens a read end through /proc, and sees the
// hang-up the moment that the worker is gone.

// Origin says where a worker lives. It is part of the address format.
type Origin struct {
	Machine [16]byte // hash of the boot and the PID namespace, in which PID means something
	Network uint64   // network namespace
	PID, FD uint32   // of the lifeline
	Inode   uint64   // tells the lifeline from a later user of its numbers
}

func namespace(kind string) uint64 {
	var st unix.Stat_t
	_ = unix.Stat("/proc/self/ns/"+kind, &st) // zero on a kernel without them
	return st.Ino
}

// Place is equal for two processes that share the running kernel and these kinds of namespace.
func Place(kinds ...string) ([16]byte, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	for _, kind := range kinds {
		id = fmt.Append(id, namespace(kind))
	}
	sum := sha256.Sum256(id)
	return [16]byte(sum[:]), err
}

var here = sync.OnceValue(func() (o Origin) {
	if machine, err := Place("pid"); err == nil {
		o = Origin{Machine: machine, Network: namespace("net"), PID: uint32(os.Getpid())}
	}
	return o
})

// NewLifeline makes a worker's. The caller runs Close when the worker is gone.
func NewLifeline() (Origin, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return Origin{}, err
	}
	var st unix.Stat_t
	_ = unix.Fstat(fds[1], &st) // cannot fail on a descriptor just made
	_ = unix.Close(fds[0])
	o := here()
	o.FD, o.Inode = uint32(fds[1]), st.Ino
	return o, nil
}

// Close hangs up a lifeline of this process.
func (o Origin) Close() { _ = unix.Close(int(o.FD)) }

// SharesNetwork reports whether a local worker is in this network namespace.
func (o Origin) SharesNetwork() bool { return o.Network == here().Network }

func (o Origin) isLocal() bool { return o.Machine != [16]byte{} && o.Machine == here().Machine }

// owner has the user and group of a local worker's process, as this namespace sees them.
func (o Origin) owner() (st unix.Stat_t, known bool) {
	known = o.isLocal() && unix.Stat(fmt.Sprintf("/proc/%d", o.PID), &st) == nil
	return st, known
}

func (o Origin) otherUser() bool {
	st, known := o.owner()
	return known && int(st.Uid) != os.Geteuid() || o.isLocal() && !o.visible()
}

// LockedOut reports that root may write to the worker's shared memory, but the
// worker could not answer, since a segment is its user's alone.
func (o Origin) LockedOut() bool {
	st, known := o.owner()
	return known && os.Geteuid() == 0 && st.Uid != 0
}

// ErrGone is the error of a lifeline that has hung up.
var ErrGone = errors.New("its worker was closed or its process ended")

// OpenLifeline returns a descriptor that hangs up when a local worker goes, or
// ErrGone if it has.
func (o Origin) OpenLifeline() (int, error) {
	if !o.isLocal() {
		return -1, errors.ErrUnsupported
	}
	// O_PATH shows what the file is without opening it, which could act on a device.
	path, err := unix.Open(fmt.Sprintf("/proc/%d/fd/%d", o.PID, o.FD), unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) && o.visible() {
		return -1, ErrGone
	} else if err != nil {
		return -1, err
	}
	defer unix.Close(path)
	var st unix.Stat_t
	if unix.Fstat(path, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFIFO || st.Ino != o.Inode {
		return -1, ErrGone
	}
	return unix.Open(fmt.Sprintf("/proc/self/fd/%d", path), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// visible is false for another user's process, which /proc may be hiding.
func (o Origin) visible() bool { return !errors.Is(unix.Kill(int(o.PID), 0), unix.EPERM) }
