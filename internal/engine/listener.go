package engine

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Listener accepts connections by host and port.
type Listener struct {
	w    *Worker
	addr netip.AddrPort

	// Guarded by the worker's lock.
	c       *ucx.Listener // nil once closed
	arrived WaitList
}

var errListenerClosed = closedError("listener")

// Listen uses the first of addrs that it can, and any free port for port 0.
func (w *Worker) Listen(addrs []netip.AddrPort) (*Listener, error) {
	action := fmt.Sprintf("listen at %v", addrs[0])
	addr, err := w.context.usable(addrs, netip.AddrPort.Addr)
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
			w.c.AddPending(1) // progress even if the pools are full
			_ = w.Await(ctx, &l.arrived, ucx.First)
			if w.c != nil {
				w.c.AddPending(-1)
			}
			continue
		}
		c, r := l.c.Accept(cfg.DetectFailure)
		if r.Status == ucx.OK {
			return w.newEndpoint(c, cfg), nil
		}
		w.dropSocketEvents()
		if r.Status == ucx.Unsupported || r.Status == ucx.Unreachable || r.Status == ucx.NoMemory || r.Errno == unix.EMFILE {
			return nil, connectFailure("accept", r)
		}
		// The peer went while it waited.
	}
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

// Dial connects to a UCX listener at the first of addrs that it can use, and waits until it accepts.
func (w *Worker) Dial(ctx context.Context, addrs []netip.AddrPort, cfg EndpointConfig) (*Endpoint, error) {
	action := fmt.Sprintf("dial %v", addrs[0])
	addr, err := w.context.usable(addrs, sourceFor)
	if err = cmp.Or(RoomForConnections(1), err); err != nil {
		return nil, systemFailure(action, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return nil, errWorkerClosed
	}
	c, r := w.c.Dial(sockaddr(addr), cfg.DetectFailure)
	if r.Status != ucx.OK {
		w.dropSocketEvents()
		return nil, failure(action, r)
	}
	ep := w.newEndpoint(c, cfg)
	if err := ep.awaitAnswer(ctx); err != nil {
		ep.end(broken, err)
		return nil, fmt.Errorf("ucp: %s: check that a UCX listener accepts there, in the same error mode: %w", action, err)
	}
	return ep, nil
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
