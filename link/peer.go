package link

import (
	"context"
	"fmt"
	"net"

	"github.com/ucxrx/ucxrx/ucp"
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

// Peer is the other end of one connection.
type Peer struct {
	node *Node
	life context.Context // ends with the peer
	kill context.CancelFunc

	// Guarded by the node's mutex, or fixed once the handshake has set them.
	state   State
	refusal error // why nothing more may be sent
	err     error
	name    string
	maxSize int
	conn    net.Conn
	lane    *lane
	number  uint32 // in the frames that it sends
	ep      *ucp.Endpoint
	in      inbound
	out     outbound
	calls   map[uint32]*call
	changed waitList // for credit, a grant or a step of the goodbye
	parting parting
}

// newPeer's caller calls running.Done when the handshake has ended.
func (n *Node) newPeer() (*Peer, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil, errNodeClosed
	}
	p := &Peer{node: n, refusal: errNotConnected, calls: make(map[uint32]*call)}
	p.life, p.kill = context.WithCancel(context.Background())
	n.peers[p] = struct{}{}
	n.running.Add(1)
	return p, nil
}

// Name is the one in the peer's Config.
func (p *Peer) Name() string {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	return p.name
}

// State is the peer's state now.
func (p *Peer) State() State {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	return p.state
}

// Transports names what carries the messages, as ucp.Endpoint.Transports does.
func (p *Peer) Transports() []string {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	if p.ep == nil {
		return nil
	}
	return p.ep.Transports()
}

// Done is closed when the peer is Closed or Failed. Messages that it sent
// before may still be waiting for Recv.
func (p *Peer) Done() <-chan struct{} { return p.life.Done() }

// Err is nil until Done is closed. Then it is io.EOF if the other side closed
// cleanly, ucp.ErrClosed if this side did, and otherwise the failure.
func (p *Peer) Err() error {
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	return p.err
}

// settle fails the peer if err is not nil.
func (p *Peer) settle(err error) {
	if err != nil {
		p.node.mu.Lock()
		defer p.node.mu.Unlock()
		p.end(Failed, err)
	}
}

// end is the last change of state. Only its first call counts.
func (p *Peer) end(state State, err error) {
	n := p.node
	if p.err != nil {
		return
	}
	if p.state, p.err, p.refusal = state, err, err; state == Failed {
		n.stats.FailedPeers++
	}
	delete(n.peers, p)
	for _, c := range p.calls {
		n.wakeAll(&c.waiter)
	}
	n.wakeAll(&p.changed)
	n.wakeAll(&p.out.queue)
	n.withdraw(p)
	for _, m := range p.in.early {
		m.Release()
	}
	p.in.early = nil
	p.out.closePacker()
	if p.lane != nil {
		delete(p.lane.peers, p.number)
		conn, ep, lane := p.conn, p.ep, p.lane
		n.spawn(func() {
			if conn != nil {
				_ = socketOf(conn).Close() // TLS would wait to say goodbye again
			}
			if ep != nil {
				_ = ep.Close() // err has said what was lost
			}
			lane.leave()
		})
	}
	p.kill()
}

func (p *Peer) watchEndpoint() {
	<-p.ep.Done()
	p.node.mu.Lock()
	defer p.node.mu.Unlock()
	if p.refusal == nil { // during a goodbye, the socket tells a death from the end
		p.end(Failed, p.ep.Err())
	}
}
