package bulk

import (
	"fmt"
	"math"

	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Extent has the layout of link.Extent.
type Extent struct{ Local, Remote, Len int }

// Transfer is a Read, a Write or the Pull of an offered message. It can be used again once it has ended.
type Transfer struct {
	// OnEnd runs once for each use, under the connection's lock.
	OnEnd func(error)

	kind   wire.Kind
	memory *carrier.Memory
	bytes  []byte // of memory
	key    wire.Key
	reach  int

	extents []Extent // without the empty ones
	left    []Extent // what no piece has taken yet
	open    int      // how many of its pieces are under way
	running bool
	spot    line.Spot[Transfer]
}

// Prepare begins a Read or a Write between local and the peer's region with this key.
func (t *Transfer) Prepare(kind wire.Kind, local *Region, key []byte) error {
	switch {
	case len(key) != wire.KeySize:
		return accessError("the key has %d bytes: pass all %d of Region.Key", len(key), wire.KeySize)
	case kind == wire.Read && local.Registered().ReadOnly():
		return accessError("the local region's memory is read-only: read into one that is mapped with PROT_WRITE")
	case local.Registered().Closed():
		return ErrRegionClosed
	}
	t.kind, t.memory, t.bytes, t.key = kind, &local.memory, local.bytes, wire.Key(key)
	return nil
}

// Add gives a prepared transfer its i-th extent.
func (t *Transfer) Add(i int, e Extent) error {
	switch {
	case !wire.Within(e.Local, e.Len, len(t.bytes)):
		return accessError("extent %d, %+v, lies outside the local region of %d bytes", i, e, len(t.bytes))
	case !wire.Within(e.Remote, e.Len, math.MaxInt):
		return accessError("extent %d, %+v, lies outside any remote region", i, e)
	case e.Len > 0:
		t.extents = append(t.extents, e)
	}
	t.reach = max(t.reach, e.Remote+e.Len)
	return nil
}

// Reset lets go of the memory, and comes before the next use.
func (t *Transfer) Reset() { *t = Transfer{OnEnd: t.OnEnd, extents: t.extents[:0]} }

// Running is true from Run or Pull until OnEnd.
func (t *Transfer) Running() bool { return t.running }

// Pull starts t on the offer with this number, whose message fills to's block.
func (m *Mover) Pull(t *Transfer, number uint32, to *carrier.Memory) {
	size := to.Block.Len
	t.kind, t.memory, t.bytes, t.key, t.reach = wire.Pull, to, to.Block.Mem, wire.OfferKey(number), size
	t.extents = append(t.extents, Extent{Len: size})
	m.Run(t)
}

// Run starts a prepared transfer.
func (m *Mover) Run(t *Transfer) {
	t.left, t.running = t.extents, true
	m.waiting.Push(&t.spot, t)
	m.askForPieces()
}

// Abort ends t, unless it has ended. Its pieces that are under way end by themselves,
// and what they would read is discarded where that can be done.
func (m *Mover) Abort(t *Transfer, err error) {
	if !t.running {
		return
	}
	for _, p := range m.pieces {
		if p.of != t {
			continue
		}
		p.of = nil
		clear(p.spans)
		if p.step == stepChunk {
			m.carrier.Discard(p.chunk())
		}
	}
	m.waiting.Remove(&t.spot)
	t.end(err)
}

func (t *Transfer) end(err error) {
	t.running = false
	t.OnEnd(err)
}

// refusal is the error for a verdict of the peer.
func (t *Transfer) refusal(peer string, o wire.Outcome) error {
	switch {
	case o == wire.NoKey:
		return accessError("peer %q has no region with this key: it has been closed, or is another node's, or the key is damaged", peer)
	case o == wire.Outside:
		return accessError("an extent ends at %d, and the region of peer %q has %d bytes", t.reach, peer, t.key.Size())
	case o == wire.Forbidden && t.kind == wire.Read:
		return accessError("peer %q has not registered the region as Readable", peer)
	case o == wire.Forbidden:
		return accessError("peer %q has not registered the region as Writable", peer)
	}
	return fmt.Errorf("link: peer %q has no memory to serve the transfer: %w", peer, shortages[wire.NoMemory])
}
