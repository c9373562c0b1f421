package link

import (
	"errors"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/ucp"
)

// lane is a worker and its receive queue. Network peers share one. A shared-memory peer
// has its own, because its death can wedge the worker that it writes to.
//
// A lane gives each peer number out once. When they run out, new peers get a new
// lane; the old one closes with its last peer.
type lane struct {
	node    *Node
	via     route
	context *engine.Context
	worker  *engine.Worker

	users, numbered uint32 // guarded by the routes' mutex

	// Guarded by the worker's lock.
	peers  map[uint32]*Peer
	recent *Peer // spares most frames the map
	frames frameStore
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
	l := &lane{node: n, via: via, context: (*engine.Context)(c), peers: make(map[uint32]*Peer)}
	l.worker, err = l.context.NewWorker(n.cfg.Spin, &n.group)
	if err != nil {
		return nil, err
	}
	l.worker.Mutex().Lock()
	err = l.frames.open(l.worker, n.buffers, l.collect)
	l.worker.Mutex().Unlock()
	if err != nil {
		return nil, errors.Join(err, l.worker.Close())
	}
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

func (l *lane) remove(p *Peer) {
	delete(l.peers, p.number)
	l.recent = nil
}

// collect handles what has arrived, on whichever goroutine has polled. It takes
// all that UCX has, or replies would wait behind messages; credits bound the memory.
func (l *lane) collect() {
	for l.frames.queue.HasNews() {
		for f := l.frames.nextFilled(); f != nil; f = l.frames.nextFilled() {
			l.dispatch(f)
		}
		if err := l.frames.makeRoom(max(l.node.cfg.MaxSize, packSize)); err != nil {
			for _, p := range l.peers {
				p.end(failed, err)
			}
		}
	}
}

func (l *lane) dispatch(f *frame) {
	tag, size := f.slot.Message()
	h := parseHeader(ucp.Tag(tag))
	if l.recent == nil || l.recent.number != h.peer {
		l.recent = l.peers[h.peer]
	}
	p := l.recent
	if p == nil { // it has gone
		f.recycle()
		return
	}
	if err := p.receive(f, h, size); err != nil {
		p.end(failed, err)
	}
	if p.phase == leaving {
		p.changed.WakeAll()
	}
}
