package ucp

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

// origin says where a worker lives. It is part of the address format.
type origin struct {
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

var here = sync.OnceValue(func() (o origin) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err == nil {
		sum := sha256.Sum256(fmt.Append(boot, namespace("pid")))
		o = origin{Machine: [16]byte(sum[:]), Network: namespace("net"), PID: uint32(os.Getpid())}
	}
	return o
})

// newLifeline's caller closes the origin's FD when the worker is gone.
func newLifeline() (origin, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return origin{}, err
	}
	var st unix.Stat_t
	_ = unix.Fstat(fds[1], &st) // cannot fail on a descriptor just made
	_ = unix.Close(fds[0])
	o := here()
	o.FD, o.Inode = uint32(fds[1]), st.Ino
	return o, nil
}

func (o origin) isLocal() bool { return o.Machine != [16]byte{} && o.Machine == here().Machine }

var errWorkerGone = fmt.Errorf("ucp: %w: its worker was closed or its process ended", ErrPeerGone)

// openLifeline returns a descriptor that hangs up when a local worker goes, or
// errWorkerGone if it has.
func (o origin) openLifeline() (int, error) {
	// O_PATH shows what the file is without opening it, which could act on a device.
	path, err := unix.Open(fmt.Sprintf("/proc/%d/fd/%d", o.PID, o.FD), unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) && o.visible() {
		return -1, errWorkerGone
	} else if err != nil {
		return -1, err
	}
	defer unix.Close(path)
	var st unix.Stat_t
	if unix.Fstat(path, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFIFO || st.Ino != o.Inode {
		return -1, errWorkerGone
	}
	return unix.Open(fmt.Sprintf("/proc/self/fd/%d", path), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// visible is false for another user's process, which /proc may be hiding.
func (o origin) visible() bool { return !errors.Is(unix.Kill(int(o.PID), 0), unix.EPERM) }
