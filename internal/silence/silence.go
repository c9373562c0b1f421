// Package silence finds a worker's TCP connections whose other host has stopped
// answering, and cuts them, so that UCX fails their endpoints.
//
// The kernel would take a quarter of an hour: UCX's keepalives leave data in
// flight, which turns the kernel's own off. TCP_USER_TIMEOUT is no way out, since
// it also ends a connection to a receiver that is stopped or full. Such a
// receiver's host still answers every probe, and that is what is watched here.
package silence

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Every is how often the caller runs Scan.
	Every = time.Second
	// Limit is how long a connection may leave at least leastTries unanswered.
	Limit      = 9 * time.Second
	leastTries = 2
)

// Watch belongs to one worker. It allocates only for a new socket.
type Watch struct {
	epoll   int
	sockets map[file]*socket
	reader  reader
}

type socket struct {
	listed, known bool
	segments      uint32 // received
	tries         int    // that were unanswered when segments last changed
	quiet         time.Duration
	dead          bool
}

// New takes the worker's descriptor, an epoll set of its transports' sets.
func New(epoll int) *Watch { return &Watch{epoll: epoll, sockets: make(map[file]*socket)} }

// Scan looks at each socket, and reports whether there is any. It only reads, so
// UCX may close sockets meanwhile.
func (w *Watch) Scan() bool {
	files, complete := w.reader.nested(w.epoll)
	for _, f := range files {
		if w.sockets[f] == nil {
			w.sockets[f] = new(socket)
		}
		w.sockets[f].listed = true
	}
	for f, s := range w.sockets {
		if complete && !s.listed {
			delete(w.sockets, f)
			continue
		}
		s.listed = false
		s.note(tcpInfo(f.fd))
	}
	return len(w.sockets) > 0 || !complete
}

func (s *socket) note(info unix.TCPInfo) {
	tries := int(info.Retransmits) + int(info.Probes)
	if info.State != unix.BPF_TCP_ESTABLISHED || info.Segs_in != s.segments {
		s.segments, s.tries, s.quiet = info.Segs_in, tries, 0
	} else {
		s.quiet += Every
	}
	s.dead = s.dead || s.quiet >= Limit && tries-s.tries >= leastTries
}

// Cut follows Scan, under the worker's lock, and reports whether UCX has yet to
// notice a cut.
func (w *Watch) Cut() (cut bool) {
	for f, s := range w.sockets {
		if s.known && !s.dead || !f.isOpen() {
			continue
		}
		if s.dead {
			_ = unix.Shutdown(f.fd, unix.SHUT_RDWR) // fails once the kernel has given up too
			cut = true
		} else {
			keepProbing(f.fd)
		}
		s.known = true
	}
	return cut
}

// keepProbing has the kernel ask for an answer every few seconds, even if UCX sends
// nothing. What is no TCP socket refuses, and so does the last option before Linux
// 6.15, where the probes of a closed window slow down to one in two minutes.
func keepProbing(fd int) {
	const tcpRTOMaxMS = 44
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 3)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 2)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, tcpRTOMaxMS, 3000)
}

// tcpInfo is zero for what is no TCP socket. Unlike x/sys's, it does not allocate.
func tcpInfo(fd int) (info unix.TCPInfo) {
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.IPPROTO_TCP, unix.TCP_INFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return info
}
