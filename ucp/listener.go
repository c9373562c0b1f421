//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// Listener accepts connections by host and port, from Dial or, with NativePeers, from
// any UCX program. Up to 128 wait for Accept; further ones are rejected.
//
// It asks for no key, and a peer that it accepts is trusted as this process itself: so
// listen only where nobody else can connect. Unlike Connect, it cannot check that the
// peer's UCX version and shared-memory settings agree.
type Listener engine.Listener

func (l *Listener) engine() *engine.Listener { return (*engine.Listener)(l) }

// Listen listens at "host:port". An empty host means every interface, and
// port 0 any free port. For Listen and Dial, all of 127.0.0.0/8 means 127.0.0.1.
//
// With named devices or NativePeers, IPv6 on a device that has IPv4 too needs the setting
// TCP_AF_PRIO=inet6,inet at both ends.
func (w *Worker) Listen(address string) (*Listener, error) {
	ctx, cancel := context.WithTimeout(context.Background(), engine.DefaultConnectTimeout)
	defer cancel()
	addrs, err := resolve(ctx, address)
	if err != nil {
		return nil, err
	}
	l, err := w.engine().Listen(addrs)
	return (*Listener)(l), err
}

// Addr is where the listener listens.
func (l *Listener) Addr() net.Addr { return l.engine().Addr() }

// Accept returns an endpoint to the next peer. A peer that differs in its error mode,
// NativePeers or TCP segment sizes is an error, after which the listener goes on.
func (l *Listener) Accept(ctx context.Context, cfg EndpointConfig) (*Endpoint, error) {
	ep, err := l.engine().Accept(ctx, cfg.withDefaults())
	return (*Endpoint)(ep), err
}

// Close rejects the connections that are waiting, and frees the port at once.
// Accepted endpoints go on.
func (l *Listener) Close() error { return l.engine().Close() }

// Dial connects to a UCX listener at "host:port", and waits until it accepts. Messages then
// take a second connection, to the port of the listener's worker, which firewalls must allow too.
func (w *Worker) Dial(ctx context.Context, address string, cfg EndpointConfig) (*Endpoint, error) {
	addrs, err := resolve(ctx, address)
	if err != nil {
		return nil, err
	}
	ep, err := w.engine().Dial(ctx, addrs, cfg.withDefaults())
	return (*Endpoint)(ep), err
}

// resolve puts IPv4 first, as UCX's TCP transport does.
func resolve(ctx context.Context, address string) ([]netip.AddrPort, error) {
	host, service, err := net.SplitHostPort(strings.TrimSpace(address))
	var port int
	if err == nil {
		port, err = net.DefaultResolver.LookupPort(ctx, "tcp", service)
	}
	ips := []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()}
	if err == nil && host != "" {
		ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	}
	if err != nil {
		return nil, fmt.Errorf("ucp: %q is no usable host:port: %w", address, err)
	}
	var addrs []netip.AddrPort
	for _, ip := range ips {
		addrs = append(addrs, netip.AddrPortFrom(ip.Unmap(), uint16(port)))
	}
	slices.SortStableFunc(addrs, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return addrs, nil
}
