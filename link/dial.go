package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/calls"
	"github.com/ucxrx/ucxrx/link/internal/setup"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	firstBackOff = 10 * time.Millisecond
	maxBackOff   = time.Second
)

// Dial connects to the node that serves at "host:port" or at a Unix socket's
// path. While nothing answers there, it tries again until ctx ends. A refusal
// ends it at once. If shared memory fails, as when it has run out, it uses the network.
func (n *Node) Dial(ctx context.Context, addr string) (*Peer, error) {
	return n.dial(ctx, addr, func(error) {})
}

// dial tells setback of each failure that it will outlast.
func (n *Node) dial(ctx context.Context, addr string, setback func(error)) (*Peer, error) {
	addr = strings.TrimSpace(addr)
	network := "tcp"
	if strings.Contains(addr, "/") || strings.HasPrefix(addr, "@") || strings.HasSuffix(addr, ".sock") {
		network = "unix"
	} else if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("link: dial: use host:port, or a Unix socket's path such as ./name: %w", err)
	}
	var last, noMemory error
	for failures := 1; ; failures++ {
		p, err := n.newPeer(addr)
		if err != nil {
			return nil, err
		}
		a := attempt{network: network, addr: addr, avoidMemory: noMemory != nil, pause: backOff(failures), setback: setback}
		if err = n.try(ctx, p, &a); err == nil {
			return p, nil
		}
		switch over := calls.Expired(ctx); {
		case n.life.Err() != nil:
			return nil, errNodeClosed
		case over != nil && last != nil:
			return nil, fmt.Errorf("link: dial %s: %w; the last answer was: %w", addr, over, last)
		case over != nil:
			return nil, fmt.Errorf("link: dial %s: %w", addr, errors.Join(over, err))
		case mayPass(err):
		case a.tryNetwork:
			noMemory = err
		case noMemory != nil:
			return nil, fmt.Errorf("link: dial %s: %w; and over shared memory: %w", addr, err, noMemory)
		default:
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
	avoidMemory   bool
	pause         time.Duration // after it, if it is worth repeating
	setback       func(error)
	tryNetwork    bool // it has used shared memory, and need not have
}

func (n *Node) try(ctx context.Context, p *Peer, a *attempt) error {
	defer n.running.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	agreed, err := n.reach(ctx, p, a)
	if mayPass(err) {
		a.setback(err)
		pause(ctx, a.pause)
	}
	return p.endHandshake(agreed, err)
}

func (n *Node) reach(ctx context.Context, p *Peer, a *attempt) (agreed setup.Agreed, err error) {
	done, err := n.local.UCX.Admit(ctx)
	if err != nil {
		return agreed, err
	}
	defer done()
	socket, err := n.cfg.Dial(ctx, a.network, a.addr)
	if err != nil {
		return agreed, err
	}
	p.beginHandshake(socket)
	agreed, a.tryNetwork, err = n.local.Dial(ctx, socket, a.avoidMemory)
	return agreed, err
}

// mayPass is true of what a server that is starting or going, or a network, may cause.
func mayPass(err error) bool {
	var dns *net.DNSError
	var errno syscall.Errno
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, ucp.ErrPeerGone) ||
		errors.As(err, &dns) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) ||
		errors.As(err, new(*net.OpError)) && errors.As(err, &errno) && errno != syscall.EACCES && errno != syscall.EINVAL
}
