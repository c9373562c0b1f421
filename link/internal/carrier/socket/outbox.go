package socket

import (
	"slices"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

const (
	// bufferSize holds any frame, with most of a write or a read besides.
	bufferSize = 128 << 10
	// A shorter span is copied, which bounds the number of segments.
	leastBorrowed = 2 << 10
	// mostSpans go into one system call.
	mostSpans = 64
)

// outbox is the bytes that have yet to be written, in order. While it is empty, it has no buffer.
type outbox struct {
	pool     *recycle.Pool
	shortage error // a buffer could not be had, so the bytes are not whole

	segments []segment
	head     int // the first that is left
	queued   int // bytes in those
	borrowed int // of these, the ones that lie in a chunk's memory

	tail  []byte // the buffer that is being filled
	start int    // of its part that is in no segment yet
}

// segment is bytes that lie together, and what to give back once they are written.
type segment struct {
	bytes  []byte
	memory *carrier.Memory // that they lie in, or nil for a buffer
	region carrier.Region  // set in an empty segment that follows a region's chunk
	buffer []byte          // set in the last segment of a buffer
}

func (o *outbox) size() int { return o.queued + len(o.tail) - o.start }

// frame adds one, and gives its payload to be filled.
func (o *outbox) frame(h wire.Header, size int) (payload []byte) {
	if cap(o.tail)-len(o.tail) < wire.Length(size) {
		o.newTail()
	}
	o.tail, payload = wire.Grow(o.tail, h, size)
	return payload
}

// add copies p.
func (o *outbox) add(p []byte) {
	for len(p) > 0 {
		if len(o.tail) == cap(o.tail) {
			o.newTail()
		}
		n := min(len(p), cap(o.tail)-len(o.tail))
		o.tail, p = append(o.tail, p[:n]...), p[n:]
	}
}

func (o *outbox) newTail() {
	if o.tail != nil {
		o.push(segment{bytes: o.tail[o.start:], buffer: o.tailBuffer()})
	}
	buffer, err := o.pool.Get(bufferSize)
	if err != nil { // frames that are begun before the failure shows need somewhere to go
		o.shortage, buffer = err, make([]byte, wire.MaxPack)
	}
	o.tail, o.start = buffer[:0], 0
}

// tailBuffer is nil unless it has come from the pool.
func (o *outbox) tailBuffer() []byte {
	if cap(o.tail) != bufferSize {
		return nil
	}
	return o.tail[:bufferSize]
}

// seal makes a segment of what has been added to the tail.
func (o *outbox) seal() {
	if len(o.tail) > o.start {
		o.push(segment{bytes: o.tail[o.start:]})
		o.start = len(o.tail)
	}
}

func (o *outbox) push(s segment) {
	if len(o.segments) == cap(o.segments) && o.head > len(o.segments)/2 {
		o.segments, o.head = slices.Delete(o.segments, 0, o.head), 0
	}
	o.segments = append(o.segments, s)
	o.queued += len(s.bytes)
}

// chunk adds one, whose longer spans stay where they are.
func (o *outbox) chunk(id wire.ChunkID, m *carrier.Memory, spans [][]byte) error {
	var region carrier.Region
	if m != nil && m.Region != nil {
		if err := m.Region.Borrow(); err != nil {
			return err
		}
		region = m.Region
	}
	var word [wire.WordSize]byte
	size := iov.Size(spans)
	wire.PutHeader(word[:], wire.Chunk.With(uint32(id)), size)
	o.add(word[:])
	for _, span := range spans {
		if len(span) < leastBorrowed {
			o.add(span)
			continue
		}
		o.seal()
		o.push(segment{bytes: span, memory: m})
		o.borrowed += len(span)
	}
	if region != nil {
		o.push(segment{memory: m, region: region})
	}
	clear(word[:])
	o.add(word[:padding(size)])
	return nil
}

func padding(size int) int { return wire.Length(size) - wire.WordSize - size }

// front appends the first bytes, up to most, to spans.
func (o *outbox) front(spans [][]byte, most int) [][]byte {
	o.seal()
	for i := o.head; i < len(o.segments) && len(spans) < mostSpans && most > 0; i++ {
		if p := o.segments[i].bytes; len(p) > 0 {
			spans = append(spans, p[:min(len(p), most)])
			most -= len(p)
		}
	}
	return spans
}

// advance removes the first n bytes.
func (o *outbox) advance(n int) {
	o.seal()
	o.queued -= n
	for ; o.head < len(o.segments); o.head++ {
		s := &o.segments[o.head]
		step := min(n, len(s.bytes))
		s.bytes, n = s.bytes[step:], n-step
		if s.memory != nil {
			o.borrowed -= step
		}
		if len(s.bytes) > 0 {
			return
		}
		o.release(s)
	}
	o.release(&segment{buffer: o.tailBuffer()})
	o.segments, o.head, o.tail, o.start = o.segments[:0], 0, nil, 0
}

func (o *outbox) release(s *segment) {
	if s.region != nil {
		s.region.GiveBack()
	}
	if s.buffer != nil {
		o.pool.Put(s.buffer)
	}
	*s = segment{}
}

func (o *outbox) holds(m *carrier.Memory) bool {
	return slices.ContainsFunc(o.segments[o.head:], func(s segment) bool { return s.memory == m })
}

func (o *outbox) holdsAny() bool {
	return slices.ContainsFunc(o.segments[o.head:], func(s segment) bool { return s.memory != nil })
}

// takeBack copies what lies in m.
func (o *outbox) takeBack(m *carrier.Memory) {
	for i := o.head; i < len(o.segments); i++ {
		s := &o.segments[i]
		if s.memory != m {
			continue
		}
		own := o.copyOf(s.bytes)
		o.borrowed -= len(s.bytes)
		o.queued -= len(s.bytes) - len(own.bytes)
		o.release(s)
		*s = own
	}
}

// copyOf is empty after a shortage.
func (o *outbox) copyOf(p []byte) segment {
	if len(p) == 0 {
		return segment{}
	}
	buffer, err := o.pool.Get(len(p))
	if err != nil {
		o.shortage = err
		return segment{}
	}
	return segment{bytes: buffer[:copy(buffer, p)], buffer: buffer}
}
