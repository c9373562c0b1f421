package socket

import (
	"errors"
	"net"
	"sync"

	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
)

// watcher serves those of a node's polled sockets that no goroutine is polling. It opens
// with the first, and takes four descriptors.
type watcher struct {
	mu   sync.Mutex
	loop *evloop.Loop // or nil

	takeovers, holds alarm
}

func (w *watcher) open() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.loop != nil {
		return nil
	}
	loop, err := evloop.New()
	if err != nil {
		return err
	}
	if err = w.takeovers.open(loop, 2*Takeover); err == nil {
		if err = w.holds.open(loop, carrier.HoldTime); err != nil {
			w.takeovers.timer.Close()
		}
	}
	if err != nil {
		return errors.Join(err, loop.Close())
	}
	w.loop = loop
	return nil
}

func (w *watcher) close() error {
	if w.loop == nil {
		return nil
	}
	w.takeovers.timer.Close()
	w.holds.timer.Close()
	return w.loop.Close()
}

func (n *Network) driverFor(c *Conn, socket net.Conn) (driver, error) {
	if !canPoll(socket) {
		return newBlocking(c, socket), nil
	}
	if err := n.watcher.open(); err != nil {
		return nil, err
	}
	return newPolled(c, socket)
}
