package socket

import (
	"crypto/tls"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// Polling needs Linux's epoll and timerfd, so here every socket is driven by blocking.

type watcher struct{}

func (*watcher) close() error { return nil }

func (*Network) driverFor(c *Conn, socket net.Conn) (driver, error) {
	return newBlocking(c, socket), nil
}

// Secure puts TLS on a socket. Side is tls.Client or tls.Server.
func Secure(socket net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, cfg *tls.Config) net.Conn {
	return side(socket, cfg)
}

// hostSilence has the kernel give up on a host that confirms nothing. Keepalive does so only while nothing is in flight.
type hostSilence struct{ limited bool }

func (s *hostSilence) check(fd int, _ time.Duration) (unconfirmed, silent bool) {
	const seconds = 9
	if !s.limited {
		s.limited = true
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_RXT_CONNDROPTIME, seconds) // a Unix socket refuses
	}
	return false, false
}
