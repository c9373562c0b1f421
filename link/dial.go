package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/calls"
	"github.com/ucxrx/ucxrx/link/internal/carrier/socket"
	"github.com/ucxrx/ucxrx/link/internal/setup"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	firstBackOff = 10 * time.Millisecond
	maxBackOff   = time.Second
)

// Dial connects to the node that serves at "host:port", at a Unix socket's path, or at
// another address that ParseAddress takes. While nothing answers there, it tries again until
// ctx ends. A refusal ends it at once. Where a route fails, it takes the next.
func (n *Node) Dial(ctx context.Context, addr string) (*Peer, error) {
	return n.dial(ctx, addr, observer{func(error) {}, func(error) {}})
}

// observer follows a dial.
type observer struct {
	setback func(error) // is told each failure after which the dial tries again
	waiting func(error) // is told what the present try is waiting for
}

func (n *Node) dial(ctx context.Context, addr string, o observer) (*Peer, error) {
	network, addr, unread := ParseAddress(addr)
	if unread != nil && n.cfg.Dial == nil {
		return nil, unread
	}
	var last error
	for failures := 1; ; failures++ {
		p, err := n.newPeer(addr)
		if err != nil {
			return nil, err
		}
		if err = n.try(ctx, p, attempt{network: network, addr: addr, observer: o, pause: backOff(failures)}); err == nil {
			return p, nil
		}
		switch over := calls.Expired(ctx); {
		case n.life.Err() != nil:
			return nil, errNodeClosed
		case over != nil && last != nil:
			return nil, fmt.Errorf("link: dial %s: %w; the last answer was: %w", addr, over, last)
		case over != nil:
			return nil, fmt.Errorf("link: dial %s: %w", addr, errors.Join(over, err))
		case unread != nil && errors.As(err, new(*net.AddrError)): // Config.Dial cannot read it either
			return nil, unread
		case !mayPass(err):
			return nil, fmt.Errorf("link: dial %s: %w", addr, err)
		}
		last = err
	}
}

// backOff is the pause after this many failures in a row. Its random half keeps
// the clients of one server from coming back together.
func backOff(failures int) time.Duration {
	most := min(firstBackOff<<min(failures-1, 10), maxBackOff)
	return most/2 + rand.N(most/2)
}

// pause is a sleep that ctx cuts short.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// attempt is one try of a Dial.
type attempt struct {
	network, addr string
	observer
	pause time.Duration // how long to wait after a failure that may pass
}

func (n *Node) try(ctx context.Context, p *Peer, a attempt) error {
	defer n.running.Done()
	ctx, cancel := p.within(ctx)
	defer cancel()
	agreed, err := n.reach(ctx, p, a)
	if mayPass(err) {
		a.setback(err)
		pause(ctx, a.pause)
	}
	return p.endHandshake(agreed, err)
}

func (n *Node) reach(ctx context.Context, p *Peer, a attempt) (setup.Agreed, error) {
	if err := socket.Room(); err != nil {
		return setup.Agreed{}, err
	}
	a.waiting(fmt.Errorf("the socket to %s is still connecting: check the address, and any firewall", a.addr))
	conn, err := n.openSocket(ctx, a.network, a.addr)
	if err != nil {
		return setup.Agreed{}, err
	}
	a.waiting(fmt.Errorf("the socket to %s has connected, but the handshake has not ended: check that a node serves there", a.addr))
	p.beginHandshake(conn)
	return n.local.Dial(ctx, conn)
}

func (n *Node) openSocket(ctx context.Context, network, addr string) (net.Conn, error) {
	dial := n.cfg.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	conn, err := dial(ctx, network, addr)
	if err != nil || n.cfg.TLS == nil {
		return conn, err
	}
	cfg := n.cfg.TLS
	if cfg.ServerName == "" {
		host, _, _ := net.SplitHostPort(addr) // empty for a path, as for ":7000"
		cfg = cfg.Clone()
		cfg.ServerName = cmp.Or(host, "localhost")
	}
	return tls.Client(BeneathTLS(conn), cfg), nil
}

// mayPass is true of what a server that is starting or going, or a network, may cause.
func mayPass(err error) bool {
	var dns *net.DNSError
	var errno syscall.Errno
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ucp.ErrPeerGone) ||
		errors.As(err, &dns) || errors.Is(err, io.ErrClosedPipe) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) ||
		errors.As(err, new(*net.OpError)) && errors.As(err, &errno) && errno != syscall.EACCES && errno != syscall.EINVAL
}
