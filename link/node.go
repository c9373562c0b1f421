package link

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/bulk"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/setup"
)

// Node is one end of any number of connections. It can serve and dial at once.
type Node struct {
	cfg     Config
	local   *setup.Local
	regions bulk.Regions
	life    context.Context // ends at Close
	kill    context.CancelFunc
	running sync.WaitGroup
	once    sync.Once

	listening     context.Context // ends at Shutdown too
	stopListening context.CancelFunc

	judging sync.Mutex // for the check of a peer that may be stalled; taken before any other

	// group's lock guards everything below, and each peer's inbox. It is
	// taken after a peer's lock, and only for a few steps.
	group  wait.Group
	stage  stage
	peers  map[*Peer]struct{}
	budget flow.Budget

	ready     line.Line[Peer] // whose inboxes are not empty
	holding   line.Line[Peer] // whose carriers may be holding frames back
	receivers int             // how many goroutines wait in Recv
	messages  int             // how many wait in the inboxes, not counting calls
	taken     uint64          // how many messages and calls have left the inboxes

	backlog   line.Line[Peer] // the clients that Accept has not returned
	acceptors wait.List

	graceful bool      // its end began with Shutdown
	handles  int       // Handle calls that are running
	draining wait.List // Shutdown waits here for Handle to return, and for messages to be taken

	stats Stats
}

// stage is how far a node has come towards its end. It only moves forward.
type stage uint8

const (
	open     stage = iota
	refusing       // Recv returns no more calls
	drained        // Recv returns no messages either
	shut
)

// New makes a node with no connections.
func New(cfg Config) (*Node, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	n := &Node{cfg: cfg, peers: make(map[*Peer]struct{}), budget: flow.NewBudget(cfg.MaxBytes, cfg.claimFor(cfg.MaxSize))}
	n.local, err = setup.Open(setup.Config{
		Name: cfg.Name, UCX: cfg.UCX, AllowPlainRDMA: cfg.AllowPlainRDMA, MaxSize: cfg.MaxSize, MaxBytes: cfg.MaxBytes,
		Spin: cfg.Spin, StallTime: cfg.StallTime, Group: &n.group,
	})
	if err != nil {
		return nil, err
	}
	n.regions.Most = maxRegions
	n.life, n.kill = context.WithCancel(context.Background())
	n.listening, n.stopListening = context.WithCancel(n.life)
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

// enter makes Close wait for the caller's running.Done. It takes the node's lock.
func (n *Node) enter() error {
	n.group.Lock()
	defer n.group.Unlock()
	return n.enterLocked()
}

func (n *Node) enterLocked() error {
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

// canGrant reports that the budget has room for a claim that is waiting. It needs the node's lock.
func (n *Node) canGrant() bool { return n.budget.CanGrant(n.starved()) }

func (n *Node) starved() bool { return n.receivers > 0 && n.ready.Empty() }

// unlockAndGrant follows a change to the budget, by a caller that holds a peer's lock too.
func (n *Node) unlockAndGrant() {
	due := n.budget.HasLine() && n.canGrant()
	n.group.Unlock()
	if due {
		n.spawn(n.grantAll)
	}
}

// grantAll needs no lock, and takes those of peers.
func (n *Node) grantAll() {
	for {
		n.group.Lock()
		tell := n.budget.Grant(n.starved())
		n.group.Unlock()
		if tell == nil {
			return
		}
		tell()
	}
}

// Peers are those that are connecting, handshaking or connected, in no order.
func (n *Node) Peers() []*Peer {
	n.group.Lock()
	defer n.group.Unlock()
	return slices.Collect(maps.Keys(n.peers))
}
