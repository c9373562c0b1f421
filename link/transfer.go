package link

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/ucxrx/ucxrx/internal/wait"
)

// Extent is Len bytes, at an offset into each of a transfer's two regions.
type Extent struct{ Local, Remote, Len int }

const maxExtents = 1 << 18

// Read copies extents from the peer's region that has this key into local. There may
// be up to 262,144, of any size and in any order; MaxSize and MaxBytes do not apply.
// Where two overlap in local, each byte comes from either.
//
// The peer's node checks the key, the bounds and the access first. If it refuses,
// or the extents lie outside local, the error is ErrAccess, no byte has changed and
// the connection goes on. Only a region that is closed in the middle of a
// transfer can refuse the rest of it.
//
// When ctx ends, Read returns. After that or any other failure, the bytes of the
// extents are undefined, and may still change until local's Close has returned nil.
func (p *Peer) Read(ctx context.Context, local *Region, key []byte, extents []Extent) error {
	return p.transfer(ctx, formRead, local, key, extents)
}

// Write is Read in the other direction. After nil, the bytes are in place in the
// peer's region. After a failure but for a refusal, its extents are undefined, and may
// still change until that region's Close has returned nil.
func (p *Peer) Write(ctx context.Context, local *Region, key []byte, extents []Extent) error {
	return p.transfer(ctx, formWrite, local, key, extents)
}

// transfer is an open Read or Write. The peer's lock guards it.
type transfer struct {
	form  form
	local *Region
	key   key
	reach int

	extents []Extent // a copy, without the empty ones
	left    []Extent // what no piece has taken yet
	open    int      // pieces

	turn   spot[transfer]
	ended  bool
	err    error
	waiter wait.List
}

var spareTransfers = sync.Pool{New: func() any { return new(transfer) }}

func (p *Peer) transfer(ctx context.Context, f form, local *Region, k []byte, extents []Extent) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := p.node.checkTransfer(f, local, k, len(extents)); err != nil {
		return err
	}
	t := spareTransfers.Get().(*transfer)
	defer t.recycle()
	t.form, t.local, t.key = f, local, key(k)
	if err := t.setExtents(extents); err != nil {
		return err
	}
	defer p.lock().Unlock()
	if err := p.run(ctx, t); err != nil {
		return p.afterFailure(ctx, err)
	}
	return nil
}

func (n *Node) checkTransfer(f form, local *Region, k []byte, extents int) error {
	switch {
	case local == nil || local.node == nil:
		return errZeroRegion
	case local.node != n:
		return errors.New("link: the local Region belongs to another node: register its memory with this peer's node too")
	case extents > maxExtents:
		return fmt.Errorf("link: %w: %d extents are over the limit of %d: make several transfers", ErrTooLarge, extents, maxExtents)
	case len(k) != keySize:
		return accessError(fmt.Sprintf("the key has %d bytes: pass all %d of Region.Key", len(k), keySize))
	case f == formRead && local.buffer.ReadOnly():
		return accessError("the local region's memory is read-only: read into one that is mapped with PROT_WRITE")
	case local.buffer.Closed():
		return errRegionClosed
	}
	return nil
}

func (t *transfer) setExtents(extents []Extent) error {
	t.extents = slices.Grow(t.extents, len(extents))
	for i, e := range extents {
		switch {
		case !within(e.Local, e.Len, t.local.size):
			return accessError(fmt.Sprintf("extent %d, %+v, lies outside the local region of %d bytes", i, e, t.local.size))
		case !within(e.Remote, e.Len, math.MaxInt):
			return accessError(fmt.Sprintf("extent %d, %+v, lies outside any remote region", i, e))
		case e.Len > 0:
			t.extents = append(t.extents, e)
		}
		t.reach = max(t.reach, e.Remote+e.Len)
	}
	t.left = t.extents
	return nil
}

func (t *transfer) recycle() {
	*t = transfer{extents: t.extents[:0]}
	spareTransfers.Put(t)
}

// run returns once nothing refers to t any more.
func (p *Peer) run(ctx context.Context, t *transfer) error {
	switch {
	case p.cause != nil:
		return p.cause
	case !p.knowsRegions:
		return errOldOwner
	}
	p.transfers.line.push(&t.turn, t)
	p.askForPieces()
	for !t.ended {
		if err := p.await(ctx, &t.waiter); err != nil {
			p.endTransfer(t, err)
		}
	}
	return t.err
}

// endTransfer leaves the pieces that are under way to end by themselves. Only its first call counts.
func (p *Peer) endTransfer(t *transfer, err error) {
	if t.ended {
		return
	}
	t.ended, t.err = true, err
	p.transfers.line.remove(&t.turn)
	if t.open > 0 {
		p.abandonPieces(t)
	}
	t.waiter.WakeAll()
}

// refusal is the error for a verdict of the peer.
func (p *Peer) refusal(t *transfer, v verdict) error {
	switch {
	case v == verdictNoKey:
		return accessError(fmt.Sprintf("peer %q has no region with this key: it has been closed, or is another node's, or the key is damaged", p.name))
	case v == verdictOutside:
		return accessError(fmt.Sprintf("an extent ends at %d, and the region of peer %q has %d bytes", t.reach, p.name, t.key.regionSize()))
	case v == verdictForbidden && t.form == formRead:
		return accessError(fmt.Sprintf("peer %q has not registered the region as Readable", p.name))
	case v == verdictForbidden:
		return accessError(fmt.Sprintf("peer %q has not registered the region as Writable", p.name))
	}
	return fmt.Errorf("link: peer %q has no memory to serve the transfer: %w", p.name, denials[1])
}
