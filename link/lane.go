package link

import (
	"errors"
	"math"
	"slices"

	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// lane is a worker and its pool. Network peers share one. A shared-memory peer
// has its own, because its death can wedge the worker that it writes to.
//
// A lane gives each peer number out once. When they run out, new peers get a new
// lane; the old one closes with its last peer.
type lane struct {
	node    *Node
	via     route
	context *ucp.Context
	worker  *ucp.Worker
	pool    *rxpool.Pool

	users, numbered uint32 // guarded by the routes' mutex

	// Guarded by the node's mutex.
	peers    map[uint32]*Peer
	resident int // as last seen
}

func (n *Node) enterLane(via route) (l *lane, number uint32, err error) {
	r := &n.routes
	r.mu.Lock()
	defer r.mu.Unlock()
	if l = r.shared[via]; l == nil || l.numbered == maxPeer {
		if l, err = n.newLane(via); err != nil {
			return nil, 0, err
		}
		if via != viaMemory {
			r.shared[via] = l
		}
	}
	l.users++
	l.numbered++
	return l, l.numbered, nil
}

func (n *Node) newLane(via route) (*lane, error) {
	c, err := n.routes.context(via)
	if err != nil {
		return nil, err
	}
	l := &lane{node: n, via: via, context: c, peers: make(map[uint32]*Peer)}
	if l.worker, err = c.NewWorker(ucp.WorkerConfig{}); err != nil {
		return nil, err
	}
	// Credits bound the memory. The pool must never be full, or replies would wait behind messages.
	l.pool, err = rxpool.New(l.worker, rxpool.Config{
		Mode: rxpool.Probe, Depth: 1 << 20, MaxSize: max(n.cfg.MaxSize, packSize), MaxBytes: math.MaxInt / 2,
	})
	if err != nil {
		return nil, errors.Join(err, l.worker.Close())
	}
	n.spawn(l.pump)
	return l, nil
}

func (l *lane) leave() {
	n := l.node
	n.routes.mu.Lock()
	l.users--
	last := l.users == 0
	if last && n.routes.shared[l.via] == l {
		n.routes.shared[l.via] = nil
	}
	n.routes.mu.Unlock()
	if last {
		_ = l.worker.Close() // it has no endpoints left
	}
}

// pump handles what arrives while no caller is polling the lane.
func (l *lane) pump() {
	n := l.node
	for {
		m, ok, err := l.pool.TryRecv()
		if !ok && err == nil {
			<-l.pool.Ready()
			continue
		}
		n.mu.Lock()
		if errors.Is(err, ucp.ErrClosed) {
			n.hot = slices.DeleteFunc(n.hot, func(other *lane) bool { return other == l })
			n.budget.forget(l)
			n.mu.Unlock()
			return
		}
		usable := l.handle([]rxpool.Message{m}, err)
		n.mu.Unlock()
		if !usable {
			_ = l.pool.Close() // never fails
		}
	}
}

// handle takes the result of a receive, and reports whether the pool can go on.
func (l *lane) handle(frames []rxpool.Message, err error) bool {
	if err == nil {
		l.node.warm(l)
		for _, m := range frames {
			l.dispatch(m)
		}
		return true
	}
	var lost *rxpool.LostError
	if !errors.As(err, &lost) {
		for _, p := range l.peers {
			p.end(Failed, err)
		}
		return false
	}
	if errors.Is(err, ucp.ErrTruncated) {
		err = violation("a message over MaxSize")
	}
	if p := l.peers[parseHeader(lost.Tag).peer]; p != nil {
		p.end(Failed, err)
	}
	return true
}

func (l *lane) dispatch(m rxpool.Message) {
	p := l.peers[parseHeader(m.Tag()).peer]
	if p == nil { // it has gone
		m.Release()
	} else if err := p.receive(m); err != nil {
		p.end(Failed, err)
	}
}
