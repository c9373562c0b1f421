package link

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/bulk"
	"github.com/ucxrx/ucxrx/link/internal/calls"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// State is how far a peer has come. It only moves forward.
type State int

// A peer is Closed after a clean Close from either side, and otherwise Failed.
const (
	Connecting State = iota
	Handshaking
	Connected
	Closed
	Failed
)

// String is the state's name in lower case.
func (s State) String() string {
	if s < Connecting || s > Failed {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return [...]string{"connecting", "handshaking", "connected", "closed", "failed"}[s]
}

// phase is a State, with the steps that users do not see.
type phase uint8

const (
	connecting phase = iota
	handshaking
	connected
	leaving // saying goodbye
	closed
	failed
)

var states = [...]State{
	connecting: Connecting, handshaking: Handshaking,
	connected: Connected, leaving: Connected, closed: Closed, failed: Failed,
}

// connection is how far a peer has come, and what carries its frames. Only the peer changes it.
type connection struct {
	phase   phase
	cause   error           // why nothing may be sent; nil while connected
	carrier carrier.Carrier // nil unless the handshake has succeeded
}

func (c *connection) ended() bool { return c.phase >= closed }

// await drops the lock until list is woken or ctx ends, and polls meanwhile.
func (c *connection) await(ctx context.Context, list *wait.List) error {
	if c.ended() || c.carrier == nil {
		return c.cause
	}
	return c.carrier.Wait(ctx, list)
}

// Peer is the other end of one connection.
type Peer struct {
	node   *Node
	dialed string          // the address, or empty for a client
	life   context.Context // ends with the peer
	kill   context.CancelFunc
	spent  atomic.Bool // it takes no more calls

	// guard is the peer's lock: one of its own until it has a carrier, and then the
	// carrier's, so that one lock covers a send or an arrival.
	guard atomic.Pointer[wait.Mutex]

	// It guards these.
	conn          connection
	name          string
	route         wire.Route
	socket        net.Conn
	local, remote net.Addr
	identity      any
	out           outbound
	mover         bulk.Mover
	requests      calls.Incoming
	mailboxes     map[wire.Header]*Mailbox // by the header of their frames
	mailboxTags   int                      // how many of those are for tags, and not streams
	arrivals      arrivals
	arrived       wait.List // for Peer.Recv
	received      traffic
	answered      bool // it has answered a call
	refusing      bool // it has been told which of its calls the program gets
	watchdog      watchdog
	goodbye       goodbye

	// The node's lock guards these.
	inbox inbox
	drops Drops
}

// newPeer's caller calls running.Done when the handshake has ended.
func (n *Node) newPeer(dialed string) (*Peer, error) {
	n.group.Lock()
	defer n.group.Unlock()
	if err := n.enterLocked(); err != nil {
		return nil, err
	}
	p := &Peer{node: n, dialed: dialed, conn: connection{cause: errNotConnected}, mailboxes: make(map[wire.Header]*Mailbox)}
	p.out = outbound{conn: &p.conn, mover: &p.mover, windows: flow.NewSender(), onReplyWait: p.watch, onHold: p.noteHolding}
	p.inbox.account.Open(&n.budget, func() {
		defer p.lock().Unlock()
		p.sendCredit()
	})
	p.guard.Store(new(wait.Mutex))
	p.life, p.kill = context.WithCancel(context.Background())
	n.peers[p] = struct{}{}
	return p, nil
}

// lock returns the mutex that it has taken.
func (p *Peer) lock() *wait.Mutex {
	for {
		mu := p.guard.Load()
		mu.Lock()
		if p.guard.Load() == mu {
			return mu
		}
		mu.Unlock()
	}
}

// Name is the one in the peer's Config.
func (p *Peer) Name() string {
	defer p.lock().Unlock()
	return p.name
}

// State is the peer's state now.
func (p *Peer) State() State {
	defer p.lock().Unlock()
	return states[p.conn.phase]
}

// Route is "memory", "rdma" or "socket" once the peer has connected, and empty before.
func (p *Peer) Route() string {
	defer p.lock().Unlock()
	return string(p.route)
}

// Transports names the route that the messages take. Over shared memory and RDMA these are
// UCX's names, such as "sysv" or "rc_verbs". Over the socket they are its network, such as
// "tcp" or "unix", and then "tls" if it has that. Config.Logger is told why.
func (p *Peer) Transports() []string {
	mu := p.lock()
	c := p.conn.carrier
	mu.Unlock()
	if c == nil {
		return nil
	}
	return c.Transports()
}

// Done is closed when the peer is Closed or Failed. Messages that it sent
// before may still be waiting for Recv.
func (p *Peer) Done() <-chan struct{} { return p.life.Done() }

// Err is nil until Done is closed. Then it is io.EOF if the other side closed
// cleanly, ucp.ErrClosed if this side did, and otherwise the failure.
func (p *Peer) Err() error {
	defer p.lock().Unlock()
	if !p.conn.ended() {
		return nil
	}
	return p.conn.cause
}
