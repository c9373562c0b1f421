package engine

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// Listener accepts connections by host and port.
type Listener struct {
	w    *Worker
	addr netip.AddrPort

	// Guarded by the worker's lock.
	c       *ucx.Listener // nil once closed
	arrived wait.List
}

var errListenerClosed = closedError("listener")

// Listen uses the first of addrs that it can, and any free port for port 0.
func (w *Worker) Listen(addrs []netip.AddrPort) (*Listener, error) {
	action := fmt.Sprintf("listen at %v", addrs[0])
	if addrs[0].Addr().IsUnspecified() && w.onlyIPv6LeadsHere() {
		slices.Reverse(addrs) // an empty host gives both wildcards, IPv4's first
	}
	addr, err := w.usable(addrs, func(own netip.Addr) netip.Addr { return own })
	if err != nil {
		return nil, systemFailure(action, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return nil, errWorkerClosed
	}
	socket := sockaddr(addr)
	c, r := w.c.Listen(socket)
	if r.Status == ucx.Busy {
		return nil, fmt.Errorf("ucp: %s: %w: choose another port", action, unix.EADDRINUSE)
	} else if r.Status != ucx.OK {
		return nil, failure(action, r)
	}
	l := &Listener{w: w, c: c, addr: netip.AddrPortFrom(addr.Addr(), binary.BigEndian.Uint16(socket[2:]))}
	w.listeners = append(w.listeners, l)
	w.touch()
	return l, nil
}

// Addr is where the listener listens.
func (l *Listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

// Accept returns an endpoint to the next peer.
func (l *Listener) Accept(ctx context.Context, cfg EndpointConfig) (*Endpoint, error) {
	w := l.w
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if l.c == nil {
			return nil, errListenerClosed
		}
		if !l.c.HasRequests() {
			_ = w.awaitPeer(ctx, &l.arrived)
			continue
		}
		greeting := address.Greeting(l.c.Greeting())
		if err := greeting.CheckPeer(w.header); err != nil {
			l.c.Reject()
			w.dropSocketEvents()
			return nil, err
		}
		c, r := l.c.Accept(cfg.DetectFailure)
		if r.Status == ucx.OK {
			return w.welcome(c, cfg, greeting), nil
		}
		w.dropSocketEvents()
		if r.Status == ucx.Unsupported || r.Status == ucx.Unreachable || r.Status == ucx.NoMemory || r.Errno == unix.EMFILE {
			return nil, connectFailure("accept", r)
		}
		// The peer went while it waited.
	}
}

// awaitPeer is Await for what a peer will do, which needs progress even if the pools are full.
func (w *Worker) awaitPeer(ctx context.Context, list *wait.List) error {
	w.c.AddPending(1)
	err := w.Await(ctx, list, ucx.First)
	if w.c != nil {
		w.c.AddPending(-1)
	}
	return err
}

// welcome answers the greeting of a ucxrx peer with this worker's.
func (w *Worker) welcome(c *ucx.Endpoint, cfg EndpointConfig, greeting address.Greeting) *Endpoint {
	ep := w.newEndpoint(c, cfg)
	if greeting.FromUcxrx() {
		ep.meet(greeting.Traits())
		c.Hello()
	}
	ep.expectAnswer()
	return ep
}

// Close rejects the connections that are waiting.
func (l *Listener) Close() error {
	if l.w == nil {
		return zeroError("Listener", "Worker.Listen")
	}
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	l.closeLocked()
	return nil
}

func (l *Listener) closeLocked() {
	if w := l.w; l.c != nil {
		w.afterDestroy = append(w.afterDestroy, l.c.Destroy())
		l.c = nil
		w.listeners = slices.DeleteFunc(w.listeners, func(other *Listener) bool { return other == l })
		l.arrived.WakeAll()
		w.dropSocketEvents()
	}
}

// dropSocketEvents follows the closing of a listener, or of a connection through
// one. UCX 1.13 keeps its queued events by descriptor, and aborts if another
// worker's socket has that number by the time it looks.
func (w *Worker) dropSocketEvents() {
	w.settle()
	w.touch()
}

// sockaddr's result is a struct sockaddr, with the capacity of a sockaddr_storage.
func sockaddr(addr netip.AddrPort) []byte {
	family, size, at := unix.AF_INET6, unix.SizeofSockaddrInet6, 8
	if addr.Addr().Is4() {
		family, size, at = unix.AF_INET, unix.SizeofSockaddrInet4, 4
	}
	socket := make([]byte, size, 128)
	binary.NativeEndian.PutUint16(socket, uint16(family))
	binary.BigEndian.PutUint16(socket[2:], addr.Port())
	copy(socket[at:], addr.Addr().AsSlice())
	return socket
}
