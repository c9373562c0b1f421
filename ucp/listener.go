package ucp

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Listener accepts connections by host and port, from Dial or from any UCX
// program. Up to 128 wait for Accept; further ones are rejected.
//
// Unlike Connect, this way of connecting cannot check that the peer's UCX
// version and segment sizes agree.
type Listener struct {
	w    *Worker
	addr netip.AddrPort

	// Guarded by the worker's lock.
	c       *cListener // nil once closed
	arrived event
}

var errListenerClosed = closedError("listener")

// Listen listens at "host:port". An empty host means every IPv4 interface, and
// port 0 any free port.
func (w *Worker) Listen(address string) (*Listener, error) {
	ctx, cancel := context.WithTimeout(context.Background(), defaultConnectTimeout)
	defer cancel()
	addr, err := resolve(ctx, address)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return nil, errWorkerClosed
	}
	socket := sockaddr(addr)
	c, said, s := cListen(w.c, socket)
	if s == statusBusy {
		return nil, fmt.Errorf("ucp: listen at %v: %w: choose another port", addr, unix.EADDRINUSE)
	} else if s != statusOK {
		return nil, setupError(fmt.Sprintf("listen at %v", addr), s, said)
	}
	l := &Listener{w: w, c: c, addr: netip.AddrPortFrom(addr.Addr(), binary.BigEndian.Uint16(socket[2:]))}
	w.listeners = append(w.listeners, l)
	w.touch()
	return l, nil
}

// Addr is where the listener listens.
func (l *Listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

// Accept returns an endpoint to the next peer. A peer in the other error mode
// is an error, after which the listener goes on.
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
		if l.c.waiting == 0 {
			w.c.pending++ // progress even if the pools are full
			_ = w.await(ctx, &l.arrived, false)
			if w.c != nil {
				w.c.pending--
			}
			continue
		}
		failure, err := w.admit()
		if err != nil {
			return nil, err
		}
		c, said, s := cAccept(failure.c, l.c, !cfg.NoFailureDetection)
		if s == statusOK {
			return w.newEndpoint(c, failure, cfg), nil
		}
		if w.afterRejecting(); s == statusUnsupported || s == statusUnreachable || s == statusNoMemory {
			return nil, setupError("accept", s, said)
		}
		// The peer went while it waited.
	}
}

// Close rejects the connections that are waiting, and frees the port at once.
// Accepted endpoints go on.
func (l *Listener) Close() error {
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	l.shut()
	return nil
}

func (l *Listener) shut() {
	if w := l.w; l.c != nil {
		cListenerDestroy(l.c)
		l.c = nil
		w.listeners = slices.DeleteFunc(w.listeners, func(other *Listener) bool { return other == l })
		w.fire(&l.arrived, true)
		w.afterRejecting()
	}
}

// afterRejecting lets UCX drop the events that it has queued for the closed
// sockets. UCX 1.13 keeps them by descriptor, and aborts if a new connection
// has that number by the time it looks.
func (w *Worker) afterRejecting() {
	w.settle()
	w.touch()
}

// Dial connects to a UCX listener at "host:port", and waits until it accepts.
func (w *Worker) Dial(ctx context.Context, address string, cfg EndpointConfig) (*Endpoint, error) {
	addr, err := resolve(ctx, address)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	failure, err := w.admit()
	if err != nil {
		return nil, err
	}
	c, said, s := cDial(failure.c, sockaddr(addr), !cfg.NoFailureDetection)
	if s != statusOK {
		return nil, setupError(fmt.Sprintf("dial %v", addr), s, said)
	}
	ep := w.newEndpoint(c, failure, cfg)
	o, err := ep.startFlush() // ends when the wire-up has
	if o != nil {
		err = w.waitOp(ctx, o, o.gen)
	}
	if err != nil {
		ep.fail(err)
		return nil, fmt.Errorf("ucp: dial %v: check that a UCX listener accepts there, in the same error mode: %w", addr, err)
	}
	return ep, nil
}

// resolve prefers IPv4, as UCX's TCP transport does.
func resolve(ctx context.Context, address string) (netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(strings.TrimSpace(address))
	var port int
	if err == nil {
		port, err = net.DefaultResolver.LookupPort(ctx, "tcp", service)
	}
	ips := []netip.Addr{netip.IPv4Unspecified()}
	if err == nil && host != "" {
		ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("ucp: %q is no usable host:port: %w", address, err)
	}
	first := max(slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() }), 0)
	return netip.AddrPortFrom(ips[first].Unmap(), uint16(port)), nil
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
