package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// Config sets up a Node.
type Config struct {
	// Name is shown to peers. It is at most 256 bytes, and proves nothing.
	Name string
	// UCX selects the routes. Among its Transports, "tcp" stands for the socket itself, which
	// takes over wherever another route fails; leave it out to insist on the others. Its
	// Devices choose among RDMA devices only. Its RMA and NativePeers must be off.
	UCX ucp.Config
	// TLS has the node run TLS on each socket that it serves or dials. That is faster than a
	// TLS listener or dialer, beneath which it cannot poll. An empty ServerName means the
	// host that is dialled. Nil means none.
	TLS *tls.Config
	// AllowPlainRDMA lets messages go over RDMA, which is not encrypted, even if the socket
	// has TLS or is in any other way no plain TCP one. Such a socket needs it at both ends.
	AllowPlainRDMA bool
	// MaxSize is the largest message or reply that this node takes. Zero means
	// 64 MiB; at most 1 TiB.
	MaxSize int
	// MaxBytes bounds the messages that all peers have sent and the program has not yet
	// taken, from Recv, a Mailbox or a Stream. Each peer has windows of 264 KiB and, for
	// its mailboxes, 576 KiB beyond it. Zero means 4 times MaxSize; at least MaxSize.
	// When it is full, each reader that waits, with nothing queued, still gets one message.
	MaxBytes int
	// StallTime is how long a peer may hold a part of MaxBytes, or keep a Reply waiting,
	// and move nothing while other peers wait. It is then dropped, with
	// ucp.ErrPeerGone. So is one that stands still for 5 s longer in the middle of a
	// frame on the socket. Zero means 5 s.
	StallTime time.Duration
	// Linger is how long Close may take to deliver what was sent. Zero means 2 s.
	Linger time.Duration
	// Spin is how long a waiting goroutine polls before it sleeps, as in
	// ucp.WorkerConfig. Zero means 200 µs, and negative not at all.
	Spin time.Duration
	// Dial opens the socket, which may be any net.Conn, and is then the node's alone. An
	// address that the node cannot read is passed on as it is, with the network "tcp".
	// Nil means a net.Dialer.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Accept may refuse a client, which is told the error's text. It runs before
	// any route is tried, and must not keep conn. Nil means SameUser.
	Accept func(conn net.Conn, name string) error
	// Identify says who a client is that Accept has passed, for Peer.Identity. It
	// runs before any of the client's messages can come, and may refuse it too.
	Identify func(conn net.Conn, name string) (identity any, err error)
	// Logger gets connections, refusals and failures, each with its peer and cause.
	// It is never called under a lock. Nil means none.
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	c.MaxSize = cmp.Or(c.MaxSize, 64<<20)
	c.MaxBytes = cmp.Or(c.MaxBytes, 4*c.MaxSize)
	c.StallTime = cmp.Or(c.StallTime, 5*time.Second)
	c.Linger = cmp.Or(c.Linger, 2*time.Second)
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.Accept == nil {
		c.Accept = SameUser
	}
	switch {
	case c.UCX.RMA:
		return c, errors.New("link: UCX.RMA would open this process's memory to every peer, and regions do not need it: leave it off")
	case c.UCX.NativePeers:
		return c, errors.New("link: UCX.NativePeers would open this process's ports to all, and every peer of a node is ucxrx: leave it off")
	case len(c.Name) > wire.MaxName:
		return c, fmt.Errorf("link: Name has %d bytes: use at most %d", len(c.Name), wire.MaxName)
	case c.MaxSize < 0 || c.MaxSize > wire.MaxMaxSize:
		return c, fmt.Errorf("link: MaxSize is %d: use 1 to %d, or 0 for the default", c.MaxSize, wire.MaxMaxSize)
	case c.MaxBytes < c.MaxSize:
		return c, fmt.Errorf("link: MaxBytes is %d, too little for one message of MaxSize %d: "+
			"raise it, or lower MaxSize", c.MaxBytes, c.MaxSize)
	case c.StallTime < 0:
		return c, fmt.Errorf("link: StallTime is %v: use a positive time, or 0 for the default", c.StallTime)
	case c.Linger < 0:
		return c, fmt.Errorf("link: Linger is %v: use a positive time, or 0 for the default", c.Linger)
	}
	return c, nil
}

// claimFor is how much of MaxBytes an offered message takes. However short, it has a block of its own.
func (c *Config) claimFor(size int) int { return max(size, min(recycle.Page, c.MaxBytes)) }
