package link

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/bulk"
	"github.com/ucxrx/ucxrx/link/internal/wire"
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
	return p.transfer(ctx, wire.Read, local, key, extents)
}

// Write is Read in the other direction. After nil, the bytes are in place in the
// peer's region. After a failure but for a refusal, its extents are undefined, and may
// still change until that region's Close has returned nil.
func (p *Peer) Write(ctx context.Context, local *Region, key []byte, extents []Extent) error {
	return p.transfer(ctx, wire.Write, local, key, extents)
}

// transfer is an open Read or Write. The peer's lock guards it.
type transfer struct {
	bulk.Transfer
	err    error
	waiter wait.List
}

var spareTransfers = sync.Pool{New: func() any {
	t := new(transfer)
	t.OnEnd = func(err error) {
		t.err = err
		t.waiter.WakeAll()
	}
	return t
}}

func (p *Peer) transfer(ctx context.Context, kind wire.Kind, local *Region, key []byte, extents []Extent) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case local == nil || local.node == nil:
		return errZeroRegion
	case local.node != p.node:
		return errors.New("link: the local Region belongs to another node: register its memory with this peer's node too")
	case len(extents) > maxExtents:
		return fmt.Errorf("link: %w: %d extents are over the limit of %d: make several transfers", ErrTooLarge, len(extents), maxExtents)
	}
	t := spareTransfers.Get().(*transfer)
	defer spareTransfers.Put(t)
	defer t.Reset()
	err := t.Prepare(kind, local.inner, key)
	for i := 0; i < len(extents) && err == nil; i++ {
		err = t.Add(i, bulk.Extent(extents[i]))
	}
	if err != nil {
		return err
	}
	defer p.lock().Unlock()
	if t.err = p.conn.cause; t.err == nil {
		p.mover.Run(&t.Transfer)
	}
	for t.Running() {
		if err := p.conn.await(ctx, &t.waiter); err != nil {
			p.mover.Abort(&t.Transfer, err)
		}
	}
	return p.afterFailure(ctx, t.err)
}
