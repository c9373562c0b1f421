package link

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/bulk"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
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
	node  *Node
	inner *bulk.Region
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
	if err := n.enter(); err != nil {
		return nil, err
	}
	defer n.running.Done()
	registered, err := n.local.Register(p)
	if err != nil {
		return nil, fmt.Errorf("link: register: %w", err)
	}
	r := &Region{node: n, inner: bulk.NewRegion(p, registered, a&Readable != 0, a&Writable != 0)}
	if err := n.regions.Add(r.inner); err != nil {
		return nil, errors.Join(fmt.Errorf("link: register: %w", err), registered.Close())
	}
	return r, nil
}

// Key names the region to peers, in 24 bytes that cannot be guessed. Send it in any
// message. It works for any peer of this node that learns it.
func (r *Region) Key() []byte { return slices.Clone(r.inner.Key[:]) }

// Close revokes the key and fails the transfers that use the region. After nil,
// nothing touches its memory any more.
//
// That mostly needs no wait. But an RDMA device may be moving a piece straight from or
// into the memory: Close then waits up to Linger for that peer, and drops it if it is
// still not done. If even that frees nothing within another Linger, Close fails;
// keep the memory, and call it again. Node.Close closes every region.
func (r *Region) Close() error {
	n := r.node
	if n == nil {
		return errZeroRegion
	}
	n.regions.Remove(r.inner)
	if r.inner.Registered().Close() == nil {
		return nil
	}
	r.eachPeer(func(p *Peer) { p.mover.Revoke(r.inner) })
	if r.returnsWithin(n.cfg.Linger) {
		return nil
	}
	r.eachPeer(func(p *Peer) {
		if p.mover.Holds(r.inner) {
			p.end(failed, fmt.Errorf("link: %w: it held up the Close of a region for the Linger of %v: "+
				"it is stopped, or its network too slow", ucp.ErrPeerGone, n.cfg.Linger))
		}
	})
	if r.returnsWithin(n.cfg.Linger + carrier.GraceTime) { // an ended peer's endpoint closes after its last note
		return nil
	}
	return errors.New("link: close region: UCX still holds a piece for a peer that has gone: " +
		"keep the memory mapped, and Close again, at the latest after the Node")
}

func (r *Region) eachPeer(f func(*Peer)) {
	for _, p := range r.node.Peers() {
		mu := p.lock()
		if p.conn.carrier != nil {
			f(p)
		}
		mu.Unlock()
	}
}

func (r *Region) returnsWithin(d time.Duration) bool {
	select {
	case <-r.inner.Registered().Returned():
		return true
	case <-time.After(d):
		return false
	}
}
