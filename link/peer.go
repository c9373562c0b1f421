package link

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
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
	wired // still handshaking, but frames may pass
	connected
	leaving // saying goodbye
	closed
	failed
)

var states = [...]State{
	connecting: Connecting, handshaking: Handshaking, wired: Handshaking,
	connected: Connected, leaving: Connected, closed: Closed, failed: Failed,
}

// Peer is the other end of one connection.
type Peer struct {
	node   *Node
	dialed string          // the address, or empty for a client
	life   context.Context // ends with the peer
	kill   context.CancelFunc
	noteMu sync.Mutex  // orders the writes to conn
	spent  atomic.Bool // it takes no more calls

	// guard is the peer's lock: one of its own until it has a lane, and then that
	// of the lane's worker, so that one lock covers a send or an arrival.
	guard atomic.Pointer[wait.Mutex]

	// Guarded by it, or fixed once the handshake has set them.
	phase         phase
	cause         error // why nothing may be sent; nil while wired or connected
	name          string
	maxSize       int
	conn          net.Conn
	local, remote net.Addr
	identity      any
	knowsCalls    bool // its greeting offered them
	knowsRegions  bool
	lane          *lane
	number        uint32 // in the frames that it sends
	ep            *engine.Endpoint
	in            inbound
	out           outbound
	replies       replies
	calls         calls
	requests      requests
	mailboxes     map[uint32]*Mailbox // by tag
	transfers     transfers
	served        []*servedPiece // by slot
	traffic       traffic
	watched       watch
	changed       wait.List // for credit, a grant or a step of the goodbye
	parting       parting

	// Guarded by the node's lock.
	queue   queue
	ask     claim // on the incoming budget, or the spare one
	answer  claim // on the outgoing one
	backlog backlogPlace
	drops   Drops
}

// newPeer's caller calls running.Done when the handshake has ended.
func (n *Node) newPeer(dialed string) (*Peer, error) {
	n.group.Lock()
	defer n.group.Unlock()
	if err := n.enter(); err != nil {
		return nil, err
	}
	p := &Peer{node: n, dialed: dialed, cause: errNotConnected}
	p.ask = claim{peer: p, budget: &n.incoming, onGrant: (*Peer).grantLate}
	p.answer = claim{peer: p, onGrant: (*Peer).wakeReplier}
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
	return states[p.phase]
}

// Transports names what carries the messages, as ucp.Endpoint.Transports does.
func (p *Peer) Transports() []string {
	mu := p.lock()
	ep := p.ep
	mu.Unlock()
	if ep == nil {
		return nil
	}
	return ep.Transports()
}

// Done is closed when the peer is Closed or Failed. Messages that it sent
// before may still be waiting for Recv.
func (p *Peer) Done() <-chan struct{} { return p.life.Done() }

// Err is nil until Done is closed. Then it is io.EOF if the other side closed
// cleanly, ucp.ErrClosed if this side did, and otherwise the failure.
func (p *Peer) Err() error {
	defer p.lock().Unlock()
	return p.endError()
}

func (p *Peer) ended() bool { return p.phase >= closed }

func (p *Peer) endError() error {
	if p.ended() {
		return p.cause
	}
	return nil
}

// await drops the lock until list is woken or ctx ends, and polls the lane meanwhile.
func (p *Peer) await(ctx context.Context, list *wait.List) error {
	if p.ended() {
		return p.cause
	}
	return p.lane.worker.Await(ctx, list, ucx.First)
}

// interrupt shows a new cause to the peer's senders, readers, handlers and transfers.
func (p *Peer) interrupt() {
	p.spent.Store(true)
	p.wakeSenders()
	p.in.arrival.WakeAll()
	for _, b := range p.mailboxes {
		b.arrival.WakeAll()
	}
	p.requests.abandon()
	p.endLine()
}

// end is the one way in which a peer ends. Only its first call counts.
func (p *Peer) end(last phase, cause error) {
	if p.ended() {
		return
	}
	p.phase, p.cause = last, cause
	p.calls.wakeAll()
	p.interrupt()
	p.watched.stop()
	p.withdrawAsk()
	p.withdrawReplies()
	p.endAsked()
	p.endServed()
	p.out.closePacker()
	for _, f := range p.in.early {
		f.recycle()
	}
	p.in.early = nil
	n := p.node
	if p.lane != nil {
		p.lane.remove(p)
		n.spawn(p.disconnect)
	}
	n.spawn(p.logEnd)
	n.group.Lock()
	delete(n.peers, p)
	p.backlog.gone = true
	p.leaveBacklog()
	if last == failed {
		n.stats.FailedPeers++
	}
	n.group.Unlock()
	p.kill()
}

// disconnect runs after end, without the lock.
func (p *Peer) disconnect() {
	if p.conn != nil {
		if p.phase == failed {
			p.noteMu.Lock()
			refuse(p.conn, p.cause)
			p.noteMu.Unlock()
		}
		_ = socketOf(p.conn).Close() // TLS would wait to say goodbye again
	}
	if p.ep != nil {
		_ = p.ep.Close() // the cause has said what was lost
	}
	p.lane.leave()
}

func (p *Peer) watchEndpoint() {
	<-p.ep.Done()
	err := p.ep.Err()
	select {
	case <-p.Done():
	case <-time.After(hearTime): // in which the socket may bring the cause
	}
	defer p.lock().Unlock()
	if p.phase == connected { // during a goodbye, the socket tells a death from the end
		p.end(failed, err)
	}
}
