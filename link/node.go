package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// Node is one end of any number of connections. It can serve and dial at once.
type Node struct {
	cfg     Config
	routes  routes
	lanes   lanes
	life    context.Context // ends at Close
	kill    context.CancelFunc
	running sync.WaitGroup
	once    sync.Once

	buffers *engine.Cache // of frames

	// group's lock guards everything below, and each peer's queue and claims. It is
	// taken after a peer's lock, and only for a few steps.
	group   engine.Group
	closed  bool
	peers   map[*Peer]struct{}
	ready   readyList
	joining int // handshakes that have been given room

	incoming, outgoing budget
	unreceived         int // of incoming, in messages that have arrived whole
	windowed           int // bytes of queued frames that needed no grant
	received           uint64
	stats              Stats
}

// Stats is a snapshot of a node.
type Stats struct {
	// QueuedBytes is the memory of messages that Recv has not yet returned, with
	// what has been promised to senders of large ones.
	QueuedBytes, PeakQueuedBytes int
	// LateReplies were dropped because their Call had ended.
	LateReplies uint64
	// FailedPeers counts handshakes and connections that ended in an error.
	FailedPeers uint64
	// Dropped counts messages that were still queued at Close.
	Dropped uint64
}

// New makes a node with no connections.
func New(cfg Config) (*Node, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, peers: make(map[*Peer]struct{}), buffers: engine.NewCache(cfg.MaxBytes)}
	n.incoming.limit, n.outgoing.limit = cfg.MaxBytes, cfg.MaxBytes
	if err := n.routes.open(cfg.UCX); err != nil {
		return nil, err
	}
	n.life, n.kill = context.WithCancel(context.Background())
	return n, nil
}

// enter makes Close wait for the caller's running.Done. It needs the node's lock.
func (n *Node) enter() error {
	switch {
	case n.life == nil:
		return errZeroNode
	case n.closed:
		return errNodeClosed
	}
	n.running.Add(1)
	return nil
}

// spawn's caller must be one that Close is sure to wait for.
func (n *Node) spawn(f func()) {
	n.running.Add(1)
	go func() {
		defer n.running.Done()
		f()
	}()
}

// Peers are those that are connecting, handshaking or connected, in no order.
func (n *Node) Peers() []*Peer {
	n.group.Lock()
	defer n.group.Unlock()
	return slices.Collect(maps.Keys(n.peers))
}

// Stats works after Close too.
func (n *Node) Stats() Stats {
	n.group.Lock()
	defer n.group.Unlock()
	s := n.stats
	s.QueuedBytes = n.queuedBytes()
	return s
}

func (n *Node) queuedBytes() int { return n.windowed + n.incoming.used }

func (n *Node) notePeak() { n.stats.PeakQueuedBytes = max(n.stats.PeakQueuedBytes, n.queuedBytes()) }

// Close closes the listeners and all peers at once, as Peer.Close does, and
// wakes every Recv with ucp.ErrClosed. Messages that Recv has returned stay
// valid. Later calls wait for the first and return nil.
func (n *Node) Close() (err error) {
	if n.life == nil {
		return errZeroNode
	}
	n.once.Do(func() {
		n.group.Lock()
		n.closed = true
		n.group.WakeAll()
		n.group.Unlock()
		var leaving []*Peer
		for _, p := range n.Peers() {
			mu := p.lock()
			if p.leave(errNodeClosed) {
				leaving = append(leaving, p)
			}
			mu.Unlock()
		}
		n.kill()
		n.running.Wait()
		for _, p := range leaving {
			err = errors.Join(err, p.closeResult())
		}
		n.dropInbox()
		err = errors.Join(err, n.routes.close())
		n.buffers.Close()
	})
	return err
}
