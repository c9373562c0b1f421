//go:build linux && cgo && !ucxrx_noucx

package ucx

import (
	"fmt"
	"math"
	"slices"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// expectation is the receive for one chunk id.
type expectation struct {
	move      engine.Move
	memory    *carrier.Memory // nil unless UCX may write to it
	block     *carrier.Block  // of that memory, which is kept meanwhile
	discarded bool
}

// SendChunk takes nil for an empty chunk.
func (c *Conn) SendChunk(id wire.ChunkID, m *carrier.Memory, spans [][]byte) error {
	if c.sendPack(); c.broken != nil {
		return c.broken
	}
	var err error
	move, t := &c.idle.move, chunkTag(c.peerNumber, id, c.nextOut)
	if b := bufferOf(m); b != nil {
		err = move.SendSpans(c.ep, t, b, spans)
	} else {
		err = move.SendSlices(c.ep, t, spans)
	}
	if err != nil {
		return err
	}
	c.nextOut++
	c.lane.worker.ExpectMore()
	if move.InFlight() {
		c.addPending(0, m)
	}
	return nil
}

func bufferOf(m *carrier.Memory) *engine.Buffer {
	if m == nil || m.Region == nil {
		return nil
	}
	return m.Region.(*engine.Buffer) // as Register has made it
}

// Expect posts a receive for the chunk's tag, which the lane's queue then never sees.
func (c *Conn) Expect(id wire.ChunkID, m *carrier.Memory, spans [][]byte) error {
	if c.expected == nil {
		c.expected = make([]*expectation, wire.ChunkIDs)
	}
	e := c.expected[id]
	if e == nil {
		e = new(expectation)
		e.move.OnEnd = func(t uint64, size int, err error) { c.chunkArrived(id, tag(t), size, err) }
		c.expected[id] = e
	}
	if err := e.move.Receive(c.ep, chunkTag(c.number, id, 0), anyPlace, bufferOf(m), spans); err != nil {
		return err
	}
	c.lane.worker.ExpectMore()
	e.memory, e.block, e.discarded = m, m.Block, false
	if e.block != nil {
		e.block.Keep(1)
	}
	return nil
}

func (e *expectation) release() {
	if e.block != nil {
		e.block.Drop()
	}
	e.memory, e.block = nil, nil
}

func (c *Conn) chunkArrived(id wire.ChunkID, t tag, size int, err error) {
	e := c.expected[id]
	e.release()
	switch {
	case c.stopped:
	case err != nil:
		c.fail(fmt.Errorf("link: %w", err))
	default:
		c.lane.worker.ExpectMore()
		c.arrive(t.place(), arrival{chunk: id, size: size, discarded: e.discarded})
	}
}

// Unexpect cancels the receive.
func (c *Conn) Unexpect(id wire.ChunkID) bool {
	e := c.expected[id]
	cancelled := e.move.Cancel()
	if cancelled {
		e.release()
	}
	return cancelled
}

// Discard does nothing to a chunk that an RDMA device writes in place.
func (c *Conn) Discard(id wire.ChunkID) { c.expected[id].discard() }

func (e *expectation) discard() {
	if e.memory != nil && e.move.LetGo() {
		e.discarded = true
		e.release()
	}
}

// TakeBack works after Stop, too.
func (c *Conn) TakeBack(m *carrier.Memory) {
	for i := 0; i < len(c.pending); i++ { // a failure empties the list
		if s := c.pending[i]; s.memory == m && s.move.LetGo() {
			s.memory = nil
		}
	}
	for _, e := range c.expected {
		if m.Region != nil && e != nil && e.memory == m {
			e.discard()
		}
	}
}

// Holds is true of a Send's slices until its chunks have left, even where they left as a copy.
func (c *Conn) Holds(m *carrier.Memory) bool {
	return slices.ContainsFunc(c.pending, func(s *sending) bool { return s.memory == m }) ||
		m.Region != nil && slices.ContainsFunc(c.expected, func(e *expectation) bool { return e != nil && e.memory == m })
}

// AloneFrom has a limit only over RDMA, which copies what is not in one span.
func (c *Conn) AloneFrom() int {
	if c.ep.OverRDMA() {
		return engine.InPlaceFrom
	}
	return math.MaxInt
}

// dropExpected is for a connection that has ended. UCX may keep a receive whose chunk was cut off.
func (c *Conn) dropExpected() {
	for id, e := range c.expected {
		if e != nil && e.move.InFlight() && !c.Unexpect(wire.ChunkID(id)) {
			e.discard()
			c.lane.wear.Add(recycle.Page)
			if e.block != nil {
				c.lane.wear.Add(int64(len(e.block.Mem)))
			}
		}
	}
}
