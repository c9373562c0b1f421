package socket

import (
	"slices"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// chunks is the part of a reader that knows where chunks go.
type chunks struct {
	expected  []*expectation // by chunk id
	expecting int            // how many of those are open
	coming    *expectation   // the one whose header has been read
}

// expectation is the place for one chunk id.
type expectation struct {
	id     wire.ChunkID
	open   bool
	memory *carrier.Memory // nil once the chunk is to be discarded
	spans  [][]byte
	left   [][]byte // of those, what is not yet filled
	size   int
	unread int // of a chunk that is coming, with its padding
}

// Expect copies the list of spans.
func (c *Conn) Expect(id wire.ChunkID, m *carrier.Memory, spans [][]byte) error {
	if m.Region != nil {
		if err := m.Region.Borrow(); err != nil {
			return err
		}
	}
	r := &c.in
	if r.expected == nil {
		r.expected = make([]*expectation, wire.ChunkIDs)
	}
	if r.expected[id] == nil {
		r.expected[id] = &expectation{id: id}
	}
	e := r.expected[id]
	e.spans = slices.DeleteFunc(append(e.spans[:0], spans...), func(span []byte) bool { return len(span) == 0 })
	e.open, e.memory, e.left, e.size = true, m, e.spans, iov.Size(spans)
	r.expecting++
	return nil
}

// Unexpect comes from the sink, and so between two chunks.
func (c *Conn) Unexpect(id wire.ChunkID) bool {
	c.in.close(c.in.expected[id])
	return true
}

// Discard takes effect at once.
func (c *Conn) Discard(id wire.ChunkID) { c.in.expected[id].release() }

func (e *expectation) release() {
	if e.memory != nil && e.memory.Region != nil {
		e.memory.Region.GiveBack()
	}
	clear(e.spans)
	e.memory, e.left = nil, nil
}

func (all *chunks) close(e *expectation) {
	e.release()
	e.open = false
	all.expecting--
}

func (all *chunks) holds(m *carrier.Memory) bool {
	return slices.ContainsFunc(all.expected, func(e *expectation) bool { return e != nil && e.memory == m })
}

// beginChunk lets a chunk be empty, as that of a Write which has been given up.
func (all *chunks) beginChunk(id uint32, size int) error {
	if id >= uint32(len(all.expected)) || all.expected[id] == nil || !all.expected[id].open {
		return wire.Violation("a chunk that was not asked for")
	}
	e := all.expected[id]
	if size != e.size && size != 0 {
		return wire.Violation("a chunk of another size than was asked for")
	}
	e.size, e.unread = size, size+padding(size)
	all.coming = e
	return nil
}

// advance notes that n more bytes are in their place.
func (e *expectation) advance(n int) {
	e.unread -= n
	e.left = iov.Skip(e.left, n)
}

// fillChunk is deliverNext for the bytes of a chunk that were not read straight into their place.
func (c *Conn) fillChunk(rest []byte) (used int, more bool, err error) {
	r, e := &c.in, c.in.coming
	used = min(len(rest), e.unread)
	iov.Scatter(e.left, rest[:used])
	e.advance(used)
	if e.unread > 0 {
		return used, false, nil
	}
	discarded := e.memory == nil
	r.close(e)
	r.coming = nil
	r.steps++
	return used, true, c.sink.Chunk(e.id, e.size, discarded)
}
