package link

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/ucp"
)

// Access is what peers may do with a Region. Zero is nothing, which suits one that
// only its own node reads into or writes from.
type Access uint8

// These can be combined.
const (
	Readable Access = 1 << iota
	Writable
)

// maxRegions bounds those that a node has open.
const maxRegions = 1 << 18

// Region is some of the program's memory, between which and a peer's Read and
// Write move bytes.
type Region struct {
	node   *Node
	buffer *engine.Buffer
	size   int
	access Access
	key    key
}

// Register makes p a Region: a Go slice, a mapping or C's memory. Any peer that has its
// Key may then do what a allows, and the node serves that without the program. Until
// Close has returned nil, p must stay mapped, with the same pages and protection.
//
// A node has up to 262,144 regions, of any size. An RDMA device pins all of p now, as
// for ucp.Context.Register, so register once and not for each transfer.
func (n *Node) Register(p []byte, a Access) (*Region, error) {
	if a > Readable|Writable {
		return nil, fmt.Errorf("link: register: unknown Access %#x: use Readable, Writable, both or 0", uint8(a))
	}
	n.group.Lock()
	err := n.enter()
	n.group.Unlock()
	if err != nil {
		return nil, err
	}
	defer n.running.Done()
	buffer, err := engine.Borrow(p)
	if err != nil {
		return nil, fmt.Errorf("link: register: %w", err)
	}
	r := &Region{node: n, buffer: buffer, size: len(p), access: a}
	rand.Read(r.key[:secretSize])
	r.key.setRegionSize(len(p))
	if err := n.addRegion(r); err != nil {
		return nil, errors.Join(err, buffer.Close())
	}
	return r, nil
}

func (n *Node) addRegion(r *Region) error {
	if r.access&Writable != 0 && r.buffer.ReadOnly() {
		return fmt.Errorf("link: register: %w: the memory is read-only: leave out Writable, or map it with PROT_WRITE", ErrAccess)
	}
	n.pin(r.buffer)
	n.group.Lock()
	defer n.group.Unlock()
	if len(n.regions) >= n.maxRegions {
		return fmt.Errorf("link: register: the node has %d regions, which is the limit: "+
			"close some, or register more memory in each", n.maxRegions)
	}
	n.regions[r.key] = r
	return nil
}

// pin spares the first transfer over RDMA what can take seconds, with a lane's lock held.
func (n *Node) pin(b *engine.Buffer) {
	if !n.routes.hasRDMA {
		return
	}
	usual := note{FastTCP: n.routes.offerFast}
	n.lanes.mu.Lock()
	c, err := n.routes.context(chooseRoute(usual, usual))
	n.lanes.mu.Unlock()
	if err == nil { // else no peer can connect either, and is told why
		(*engine.Context)(c).Pin(b)
	}
}

// region is nil for a key that is unknown or revoked.
func (n *Node) region(k key) *Region {
	n.group.Lock()
	defer n.group.Unlock()
	return n.regions[k]
}

// Key names the region to peers, in 24 bytes that cannot be guessed. Send it in any
// message. It works for any peer of this node that learns it.
func (r *Region) Key() []byte { return slices.Clone(r.key[:]) }

// Close revokes the key and fails the transfers that use the region. After nil,
// nothing touches its memory any more.
//
// That mostly needs no wait. But a network may be moving a piece straight from or
// into the memory: Close then waits up to Linger for that peer, and drops it if it is
// still not done. If even that frees nothing within another Linger, Close fails;
// keep the memory, and call it again. Node.Close closes every region.
func (r *Region) Close() error {
	n := r.node
	if n == nil {
		return errZeroRegion
	}
	n.group.Lock()
	delete(n.regions, r.key)
	n.group.Unlock()
	if r.buffer.Close() == nil {
		return nil
	}
	r.eachPeer(func(p *Peer) {
		p.letGoAsked(r)
		p.letGoServed(r)
	})
	if r.returnsWithin(n.cfg.Linger) {
		return nil
	}
	r.eachPeer(func(p *Peer) {
		if p.holds(r) {
			p.end(failed, fmt.Errorf("link: %w: it held up the Close of a region for the Linger of %v: "+
				"it is stopped, or its network too slow", ucp.ErrPeerGone, n.cfg.Linger))
		}
	})
	if r.returnsWithin(n.cfg.Linger + hearTime) { // an ended peer's endpoint closes after its last note
		return nil
	}
	return errors.New("link: close region: UCX still holds a piece for a peer that has gone: " +
		"keep the memory mapped, and Close again, at the latest after the Node")
}

func (r *Region) eachPeer(f func(*Peer)) {
	for _, p := range r.node.Peers() {
		mu := p.lock()
		f(p)
		mu.Unlock()
	}
}

func (r *Region) returnsWithin(d time.Duration) bool {
	select {
	case <-r.buffer.Returned():
		return true
	case <-time.After(d):
		return false
	}
}

// holds reports whether UCX still has some of r's memory for p.
func (p *Peer) holds(r *Region) bool {
	return slices.ContainsFunc(p.transfers.pieces, func(a *askedPiece) bool { return a.local == r && a.move.Holds() }) ||
		slices.ContainsFunc(p.served, func(s *servedPiece) bool { return s.region == r && s.move.Holds() })
}

// closeRegions comes after the end of every worker, so none is in use.
func (n *Node) closeRegions() (err error) {
	n.group.Lock()
	regions := n.regions
	n.regions = nil
	n.group.Unlock()
	for _, r := range regions {
		err = errors.Join(err, r.buffer.Close())
	}
	return err
}
