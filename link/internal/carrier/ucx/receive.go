//go:build linux && cgo && !ucxrx_noucx

package ucx

import (
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
	native "github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// tag is a UCX message's. From the top, it has the number that the receiver gave the
// connection (24 bits), what the message is (8), and its place in the connection's sequence (32).
type tag uint64

// A chunk has its id added to firstChunk.
const (
	smallPack = iota // it fits a slot that is posted ahead
	largePack
	firstChunk
)

const (
	maxNumber = 1<<24 - 1
	whatMask  = 0xff << 32
	anyPlace  = ^uint64(1<<32 - 1) // the mask that leaves the place out
)

func newTag(number uint32, what uint8, place uint32) uint64 {
	return uint64(number)<<40 | uint64(what)<<32 | uint64(place)
}

func packTag(number uint32, size int, place uint32) uint64 {
	if size <= smallPackSize {
		return newTag(number, smallPack, place)
	}
	return newTag(number, largePack, place)
}

func chunkTag(number uint32, id wire.ChunkID, place uint32) uint64 {
	return newTag(number, firstChunk+uint8(id), place)
}

func (t tag) number() uint32 { return uint32(t >> 40) }
func (t tag) isChunk() bool  { return uint8(t>>32) >= firstChunk }
func (t tag) place() uint32  { return uint32(t) }

// collect handles what has arrived, on whichever goroutine has polled. It takes all
// that UCX has, or replies would wait behind messages; flow control bounds the memory.
func (l *lane) collect() {
	for l.slots.queue.HasNews() {
		for filled := l.slots.queue.NextDone(); filled != nil; filled = l.slots.queue.NextDone() {
			l.dispatch(l.slots.byID[filled.ID()])
		}
		if t, size, waiting := l.slots.queue.TakeUnfit(); waiting {
			l.makeRoom(tag(t), size)
		}
	}
}

// makeRoom posts a slot for a message that is waiting for one. If nobody wants
// the message, or there is no memory for it, the slot has none and discards it.
func (l *lane) makeRoom(t tag, size int) {
	if size <= smallPackSize {
		_ = l.slots.stock() // for the messages behind it; its own slot will show a shortage
	}
	if err := l.slots.ensureIdle(); err != nil {
		l.fail(err)
		return
	}
	var block *carrier.Block
	var refusal error
	c := l.conn(t.number())
	if c != nil && size <= wire.MaxPack {
		block, refusal = l.slots.blocks.New(size)
	}
	s := l.slots.load(block)
	s.refusal = refusal
	if block != nil {
		s.awaits = c
		c.arriving += len(block.Mem)
	}
	l.slots.queue.Post(s.receive)
}

func (l *lane) dispatch(s *slot) {
	raw, size := s.receive.Message()
	t, status, refusal := tag(raw), s.receive.Status(), s.refusal
	if from := s.awaits; from != nil {
		from.arriving -= len(s.block.Mem)
		if from.stopped {
			l.wear.Add(-int64(len(s.block.Mem)))
		}
	}
	a := arrival{pack: l.slots.unload(s)}
	switch c := l.conn(t.number()); {
	case t.number() == 0 && status != native.OK: // a receive that fails at once has no tag
		l.fail(fmt.Errorf("link: %w", engine.RecvError(status)))
	case c == nil:
	case t.isChunk():
		c.fail(wire.Violation("a chunk that was not asked for"))
	case size > wire.MaxPack:
		c.fail(wire.Violation("a pack over its limit"))
	case refusal != nil:
		c.fail(refusal)
	case status != native.OK:
		c.fail(fmt.Errorf("link: %w", engine.RecvError(status)))
	default:
		a.pack.Len = size
		c.arrive(t.place(), a)
		return
	}
	a.drop()
}

// arrival is a pack or, if that is nil, a chunk.
type arrival struct {
	pack      *carrier.Block
	size      int
	chunk     wire.ChunkID
	discarded bool
}

func (a arrival) drop() {
	if a.pack != nil {
		a.pack.Drop()
	}
}

// mostEarly is more than the frames of a full window, which can come before Start.
const mostEarly = 1 << 15

// arrive restores the order in which messages were sent. UCX lets a small one overtake a large one.
func (c *Conn) arrive(place uint32, a arrival) {
	if place == c.nextIn && c.started {
		c.deliver(a)
		if len(c.early) > 0 {
			c.deliverEarly()
		}
		return
	}
	if _, repeated := c.early[place]; repeated || place-c.nextIn >= mostEarly {
		a.drop()
		c.fail(wire.Violation("messages out of sequence"))
		return
	}
	if c.early == nil {
		c.early = make(map[uint32]arrival)
	}
	c.early[place] = a
}

func (c *Conn) deliverEarly() {
	for a, ok := c.early[c.nextIn]; ok; a, ok = c.early[c.nextIn] {
		delete(c.early, c.nextIn)
		c.deliver(a)
	}
}

func (c *Conn) deliver(a arrival) {
	var err error
	c.nextIn++
	c.burst.Heard()
	if a.pack != nil {
		err = c.sink.Pack(a.pack)
		a.pack.Drop()
	} else {
		err = c.sink.Chunk(a.chunk, a.size, a.discarded)
	}
	if err != nil {
		c.fail(err)
	}
}
