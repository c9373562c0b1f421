//go:build ucxrx_pmix

package pmix

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// inheritable is the set of descriptors that a child would get.
func inheritable() map[int]bool {
	entries, _ := os.ReadDir("/proc/self/fd") // without /proc, they stay as libpmix made them
	set := make(map[int]bool)
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if err == nil && flags&unix.FD_CLOEXEC == 0 {
			set[fd] = true
		}
	}
	return set
}

// keepFromChildren sets close-on-exec on what has been opened since before was
// taken, and returns those descriptors. libpmix does not set it, so a child
// would hold a dead rank's connection open.
func keepFromChildren(before map[int]bool) (opened []int) {
	for fd := range inheritable() {
		if !before[fd] {
			unix.CloseOnExec(fd)
			opened = append(opened, fd)
		}
	}
	return opened
}

// hangUp shuts down the TCP connections among fds, and leaves libpmix to close them.
func hangUp(fds []int) {
	for _, fd := range fds {
		peer, _ := unix.Getpeername(fd) // nil for a file
		switch peer.(type) {
		case *unix.SockaddrInet4, *unix.SockaddrInet6:
			_ = unix.Shutdown(fd, unix.SHUT_RDWR) // the launcher may have been first
		}
	}
}
