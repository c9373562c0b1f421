//go:build linux && cgo && !ucxrx_noucx

package ucx

import (
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/recycle"
	native "github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
)

// slot is a receive, and the block that it is to fill. The block moves on with its
// pack, so a lane needs only as many slots as it has packs under way.
type slot struct {
	receive *native.Op
	block   *carrier.Block // nil if the slot is idle, or is to discard its message
	ready   bool           // the queue has it, for any small pack
	awaits  *Conn          // whose larger pack it is posted for, or nil
	refusal error          // why it has no block
}

// A lane's queue has from leastReady to mostReady slots for small packs, which it posts
// by itself. Any other slot gets its block when the size of its pack is known.
const (
	smallPackSize = 8 << 10
	leastReady    = 8
	mostReady     = 64
	// postedAhead of them spare a lone message the detour through UCX's own queue.
	postedAhead = 4
)

// slots is a lane's slots, and the source of its blocks. The worker's lock guards it.
type slots struct {
	queue  *engine.Queue // nil once closed
	byID   []*slot
	idle   []*slot
	ready  int
	blocks carrier.Blocks
}

func (all *slots) open(w *engine.Worker, buffers *recycle.Pool, collect func(), fail func(error)) (err error) {
	all.blocks = carrier.Blocks{Mutex: w.Mutex(), Pool: buffers, Reuse: all.reuse}
	all.queue, err = w.NewQueue(0, 0, true, engine.Owner{Collect: collect, Traffic: func() {}, Loss: fail, Close: all.close})
	if err != nil {
		return err
	}
	all.queue.FreeMemory = buffers.Put
	all.queue.Accept(0, smallPackSize)
	all.queue.SetWindow(postedAhead)
	all.queue.SetAheadMask(whatMask)
	return all.stock()
}

// reuse works after the lane has closed, too.
func (all *slots) reuse(b *carrier.Block) bool {
	wanted := len(b.Mem) == smallPackSize && all.ready < mostReady && len(all.idle) > 0
	if wanted {
		b.Keep(1)
		all.offer(all.load(b))
	}
	return wanted
}

func (all *slots) offer(s *slot) {
	s.ready = true
	all.ready++
	all.queue.Offer(s.receive)
}

// ensureIdle makes sure that load will find an idle slot.
func (all *slots) ensureIdle() error {
	if len(all.idle) > 0 {
		return nil
	}
	s := &slot{receive: all.queue.NewSlot(len(all.byID))}
	if s.receive == nil {
		return fmt.Errorf("link: receive: %w: check free memory and ulimit -v", native.NoMemory)
	}
	all.byID, all.idle = append(all.byID, s), append(all.idle, s)
	return nil
}

// load gives an idle slot a block, or nil.
func (all *slots) load(b *carrier.Block) *slot {
	s := all.idle[len(all.idle)-1]
	all.idle = all.idle[:len(all.idle)-1]
	s.block = b
	if b == nil {
		s.receive.SetMemory(nil)
	} else {
		s.receive.SetMemory(b.Mem)
	}
	return s
}

// unload makes a filled slot idle, and gives its block.
func (all *slots) unload(s *slot) *carrier.Block {
	b := s.block
	if s.ready {
		all.ready--
	}
	*s = slot{receive: s.receive}
	all.idle = append(all.idle, s)
	return b
}

func (all *slots) stock() error {
	for all.ready < leastReady {
		if err := all.ensureIdle(); err != nil {
			return err
		}
		b, err := all.blocks.New(smallPackSize)
		if err != nil {
			return err
		}
		all.offer(all.load(b))
	}
	return nil
}

func (all *slots) close() {
	all.queue.Withdraw()
	for receive := all.queue.NextSpare(); receive != nil; receive = all.queue.NextSpare() {
		all.blocks.Pool.Put(all.unload(all.byID[receive.ID()]).Mem)
	}
	for _, s := range all.idle {
		s.receive.Destroy()
	}
	all.queue.Close()
	all.queue, all.byID, all.idle = nil, nil, nil
}
