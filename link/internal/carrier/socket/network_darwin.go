package socket

import (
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

// BeneathTLS has nothing to prepare.
func BeneathTLS(socket net.Conn) net.Conn { return socket }

// NeverPoll has nothing to undo.
func NeverPoll(net.Conn) {}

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
