// Package silence finds TCP connections whose other host has stopped answering, or never has. It
// cuts those of a worker, so that UCX fails their endpoints.
//
// The kernel would take a quarter of an hour: data in flight, such as UCX's
// keepalives, turn the kernel's own off. TCP_USER_TIMEOUT is no way out, since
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
	Socket
	listed, known, dead bool
}

// Socket is what is known of one connection's other host.
type Socket struct {
	segments uint32 // received
	tries    int    // that were unanswered when segments last changed
	quiet    time.Duration
	capped   bool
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
		s.dead = s.note(tcpInfo(f.fd), Every) || s.dead
	}
	return len(w.sockets) > 0 || !complete
}

// note comes a period after the last, and reports that the host has stopped answering.
func (s *Socket) note(info unix.TCPInfo, period time.Duration) bool {
	tries := int(info.Retransmits) + int(info.Probes)
	waits := info.State == unix.BPF_TCP_ESTABLISHED || info.State == unix.BPF_TCP_SYN_SENT
	if !waits || info.Segs_in != s.segments {
		s.segments, s.tries, s.quiet = info.Segs_in, tries, 0
	} else {
		s.quiet += period
	}
	return s.quiet >= Limit && tries-s.tries >= leastTries
}

// Check is for the owner of a socket that has the kernel's keepalive. It needs to come,
// once in each period, only for as long as written bytes are unconfirmed.
func (s *Socket) Check(fd int, period time.Duration) (unconfirmed, silent bool) {
	info := tcpInfo(fd)
	unconfirmed = info.Unacked > 0 || info.Notsent_bytes > 0
	if unconfirmed && !s.capped {
		s.capped = true
		capProbeInterval(fd)
	}
	return unconfirmed, s.note(info, period)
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
// nothing. What is no TCP socket refuses.
func keepProbing(fd int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 3)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 2)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	capProbeInterval(fd)
}

// capProbeInterval has the kernel probe a closed window at least every 3 s. Linux before 6.15
// refuses that, and slows down to one probe in two minutes.
func capProbeInterval(fd int) {
	const tcpRTOMaxMS = 44
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, tcpRTOMaxMS, 3000)
}

// tcpInfo is zero for what is no TCP socket. Unlike x/sys's, it does not allocate.
func tcpInfo(fd int) (info unix.TCPInfo) {
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.IPPROTO_TCP, unix.TCP_INFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return info
}
