package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

// Node is one end of any number of connections. It can serve and dial at once.
type Node struct {
	cfg     Config
	routes  routes
	life    context.Context // ends at Close
	kill    context.CancelFunc
	running sync.WaitGroup
	once    sync.Once

	// mu guards everything below, and the node's peers and frames. It is taken
	// before a worker's lock, and never held during a wait.
	mu     sync.Mutex
	closed bool
	peers  map[*Peer]struct{}
	inbox  inbox
	budget budget
	stats  Stats
	waiting

	spareFrames *frame
	spareCalls  []*call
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
	n := &Node{cfg: cfg, peers: make(map[*Peer]struct{})}
	if err := n.routes.open(cfg.UCX); err != nil {
		return nil, err
	}
	n.life, n.kill = context.WithCancel(context.Background())
	return n, nil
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
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.peers))
}

// Stats works after Close too.
func (n *Node) Stats() Stats {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.stats
}

func (n *Node) countQueued(bytes int) {
	n.stats.QueuedBytes += bytes
	n.stats.PeakQueuedBytes = max(n.stats.PeakQueuedBytes, n.stats.QueuedBytes)
}

// Close closes the listeners and all peers at once, as Peer.Close does, and
// wakes every Recv with ucp.ErrClosed. Messages that Recv has returned stay
// valid. Later calls wait for the first and return nil.
func (n *Node) Close() (err error) {
	n.once.Do(func() {
		n.mu.Lock()
		n.closed = true
		n.wakeAll(&n.inbox.receivers)
		var leaving []*Peer
		for p := range n.peers {
			if p.leave(errNodeClosed) {
				leaving = append(leaving, p)
			}
		}
		n.mu.Unlock()
		n.kill()
		n.running.Wait()
		for _, p := range leaving {
			err = errors.Join(err, p.closeResult())
		}
		n.dropInbox()
		err = errors.Join(err, n.routes.close())
	})
	return err
}
