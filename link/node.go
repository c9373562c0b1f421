package link

import (
	"container/list"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/wait"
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

	listening     context.Context // ends at Shutdown too
	stopListening context.CancelFunc
	secondChance  time.Duration
	maxRegions    int

	buffers *recycle.Pool // of frames

	// group's lock guards everything below, and each peer's queue and claims. It is
	// taken after a peer's lock, and only for a few steps.
	group   wait.Group
	stage   stage
	peers   map[*Peer]struct{}
	regions map[key]*Region
	ready   line[Peer]
	joining int // handshakes that have been given room

	backlog   list.List // of the clients that Accept has not returned
	acceptors wait.List

	graceful bool      // its end began with Shutdown
	handles  int       // Handle calls that are running
	draining wait.List // for those, and for messages to be taken

	incoming, awaited, outgoing budget
	windowed                    int // bytes of queued frames that needed no grant
	messages                    int // queued, and not calls
	received                    uint64
	stats                       Stats
}

// stage is how far a node has come towards its end. It only moves forward.
type stage uint8

const (
	open     stage = iota
	refusing       // Recv returns no more calls
	drained        // nor messages
	shut
)

// New makes a node with no connections.
func New(cfg Config) (*Node, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, peers: make(map[*Peer]struct{}), buffers: engine.NewPool(cfg.MaxBytes)}
	n.incoming.limit, n.awaited.limit, n.outgoing.limit = cfg.MaxBytes, cfg.MaxSize, cfg.MaxBytes
	if err := n.routes.open(cfg.UCX); err != nil {
		return nil, err
	}
	n.life, n.kill = context.WithCancel(context.Background())
	n.listening, n.stopListening = context.WithCancel(n.life)
	n.secondChance = secondChance
	n.regions, n.maxRegions = make(map[key]*Region), maxRegions
	return n, nil
}

// unusable needs the node's lock.
func (n *Node) unusable() error {
	switch {
	case n.life == nil:
		return errZeroNode
	case n.stage >= drained:
		return errNodeClosed
	}
	return nil
}

// enter makes Close wait for the caller's running.Done. It needs the node's lock.
func (n *Node) enter() error {
	if n.life == nil || n.stage == shut { // a handler may dial until then
		return n.unusable()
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
