package link

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/ucp"
)

// lane is a worker and its receive queue. Network peers share one. A shared-memory peer
// has its own, because while it is stopped it can wedge the worker that it writes to.
//
// A lane gives each peer number out once, and closes with its last peer.
type lane struct {
	node    *Node
	via     route
	context *engine.Context
	worker  *engine.Worker
	wear    atomic.Int64

	// Guarded by the mutex of the node's lanes.
	users, numbered uint32
	dialed          map[uint64]bool // hashes of addresses; nil if the lane serves

	// Guarded by the worker's lock.
	peers  map[uint32]*Peer
	recent *Peer // spares most frames the map
	frames frameStore
}

func (n *Node) newLane(via route) (*lane, error) {
	c, err := n.routes.context(via)
	if err != nil {
		return nil, err
	}
	l := &lane{node: n, via: via, context: (*engine.Context)(c), peers: make(map[uint32]*Peer)}
	l.worker, err = l.context.NewWorker(engine.WorkerConfig{Spin: n.cfg.Spin, Group: &n.group})
	if err != nil {
		return nil, err
	}
	l.worker.Mutex().Lock()
	err = l.frames.open(l.worker, n.buffers, l.collect, l.fail)
	l.worker.Mutex().Unlock()
	if err != nil {
		return nil, errors.Join(err, l.worker.Close())
	}
	return l, nil
}

// peer is nil for one that has gone.
func (l *lane) peer(number uint32) *Peer {
	if l.recent == nil || l.recent.number != number {
		l.recent = l.peers[number]
	}
	return l.recent
}

func (l *lane) remove(p *Peer) {
	delete(l.peers, p.number)
	l.recent = nil
	for _, f := range p.in.arriving {
		l.wear.Add(int64(len(f.mem)))
	}
	p.in.arriving = nil
}

// dropReceive is for a piece from a peer that has ended. UCX may keep one that was cut off.
func (l *lane) dropReceive(m *engine.Move) {
	if m.InFlight() && !m.Cancel() {
		m.LetGo()
		l.wear.Add(page)
	}
}

// fail is for a fault that names no peer. New peers get another lane.
func (l *lane) fail(cause error) {
	l.wear.Add(1 << 50)
	for _, p := range l.peers {
		p.end(failed, cause)
	}
}

// collect handles what has arrived, on whichever goroutine has polled. It takes
// all that UCX has, or replies would wait behind messages; credits bound the memory.
func (l *lane) collect() {
	for l.frames.queue.HasNews() {
		for f := l.frames.nextFilled(); f != nil; f = l.frames.nextFilled() {
			l.dispatch(f)
		}
		if tag, size, waiting := l.frames.queue.TakeUnfit(); waiting {
			l.makeRoom(parseHeader(ucp.Tag(tag)), size)
		}
	}
}

// makeRoom posts a frame for a message that is waiting for one. If nobody wants
// the message, or there is no memory for it, the frame has no buffer and discards it.
func (l *lane) makeRoom(h header, size int) {
	f, err := l.frames.newFrame()
	if err != nil {
		l.fail(err)
		return
	}
	if size <= page {
		_ = l.frames.stock() // for the messages behind it; its own buffer will show a shortage
	}
	if p := l.peer(h.peer); p != nil {
		mem, refusal := p.bufferFor(h, size)
		f.refusal = refusal
		l.frames.furnish(f, mem)
		if len(mem) > page {
			f.setMarks(size)
			p.in.arriving = append(p.in.arriving, f)
			p.watch()
		}
	}
	l.frames.queue.Post(f.slot)
}

func (l *lane) dispatch(f *frame) {
	tag, size := f.slot.Message()
	h := parseHeader(ucp.Tag(tag))
	p := l.peer(h.peer)
	if len(f.mem) > page {
		l.arrived(f, p)
	}
	if p == nil {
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

func (l *lane) arrived(f *frame, from *Peer) {
	if from == nil {
		l.wear.Add(-int64(len(f.mem)))
		return
	}
	at := slices.Index(from.in.arriving, f)
	from.in.arriving = slices.Delete(from.in.arriving, at, at+1)
}
