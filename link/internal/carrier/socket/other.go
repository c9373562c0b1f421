//go:build !linux

package socket

import (
	"crypto/tls"
	"net"
	"time"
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

// hostSilence leaves a silent host to the kernel.
type hostSilence struct{}

func (*hostSilence) check(int, time.Duration) (unconfirmed, silent bool) { return false, false }
