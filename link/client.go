package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/ucp"
)

// Client calls one service, which has one address or several, through its restarts.
// It has one connection at a time, and never has a call run twice.
type Client struct {
	node    *Node
	addrs   []string
	current atomic.Pointer[Peer] // or nil
	dialing sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	peers    []*Peer // the current one, and earlier ones that may still answer
	search   *search // under way, or nil
	next     int     // the address to try first
	misses   int     // searches since a server last answered a call
	setbacks []error // each address's latest failure in this search
	waits    []error // what the latest try of each address was waiting for
}

var (
	errClientClosed = fmt.Errorf("link: client is closed: %w", ucp.ErrClosed)
	errNoAddress    = errors.New("link: the Client has no address: get one from Node.Client, with one or more")
)

// Client returns a client of the servers at addrs, which are as for Dial and must
// be able to stand in for each other. It dials on first use and after a loss. It
// begins with the first address, and stays with a server for as long as that serves.
func (n *Node) Client(addrs ...string) *Client {
	return &Client{node: n, addrs: slices.Clone(addrs), setbacks: make([]error, len(addrs)), waits: make([]error, len(addrs))}
}

// Call is Peer.Call on the current connection, for which it waits under ctx. If
// that server shuts down or is lost, and its program cannot have seen the call,
// Call sends it to the next. Any other failure is returned, and includes
// ErrNotProcessed if no server has seen the call, but for ErrTooLarge.
func (c *Client) Call(ctx context.Context, tag uint32, data []byte) (Message, error) {
	return c.CallParts(ctx, tag, data)
}

// CallParts is Call for a message in parts, as in Peer.SendParts.
func (c *Client) CallParts(ctx context.Context, tag uint32, parts ...[]byte) (Message, error) {
	for {
		p, err := c.Peer(ctx)
		if err != nil {
			return Message{}, unseenError{err}
		}
		reply, err := p.CallParts(ctx, tag, parts...)
		if err == nil || !p.spent.Load() || !errors.Is(err, ErrNotProcessed) {
			return reply, err
		}
	}
}

// Peer gives the connection that Call would use now, and waits for one as Call does.
// It is for an exchange of several messages, which must all reach one server. Ask
// again for each exchange: a server that is shutting down finishes what it has
// begun, while this gives the next one. The Client closes its peers.
func (c *Client) Peer(ctx context.Context) (*Peer, error) { return c.peer(ctx, untilAnswered) }

// TryPeer is Peer, but fails with the cause once each address has failed. The
// dialing goes on, and until it succeeds further calls fail at once.
func (c *Client) TryPeer(ctx context.Context) (*Peer, error) { return c.peer(ctx, untilAllFailed) }

func (c *Client) peer(ctx context.Context, wait patience) (*Peer, error) {
	for {
		switch p := c.current.Load(); {
		case p == nil:
			if err := c.awaitPeer(ctx, wait); err != nil {
				return nil, err
			}
		case p.spent.Load():
			c.retire(p)
		default:
			return p, nil
		}
	}
}

func (c *Client) retire(p *Peer) {
	mu := p.lock()
	answered := p.answered
	mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current.CompareAndSwap(p, nil) && answered {
		c.misses = 0
	}
}

// Close closes the client's connections as Peer.Close does, which fails its open
// calls with ucp.ErrClosed. The node stays open. Later calls return nil.
func (c *Client) Close() (err error) {
	c.mu.Lock()
	c.closed = true
	c.current.Store(nil)
	if c.search != nil {
		c.search.cancel()
	}
	peers := c.peers
	c.peers = nil
	c.mu.Unlock()
	for _, p := range peers {
		err = errors.Join(err, p.Close())
	}
	c.dialing.Wait()
	return err
}
