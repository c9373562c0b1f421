package socket

import (
	"fmt"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// lookAhead is how far a read goes past the present frame while a chunk is expected.
// What it gets of that chunk has to be copied.
const lookAhead = 4 << 10

// reader is the state of the bytes that come in. A driver reads into what room gives,
// and then calls took, with no other call between them.
type reader struct {
	block  *carrier.Block // for all but a chunk's bytes; it may be nil while it is empty
	filled int
	wanted int // the length of the frame that it has a part of, once that is known
	direct int // how much of the latest room lay in the chunk's memory
	chunks

	inMidRecord bool // of TLS, as far as the driver can tell
	delivering  bool
	calls       int // how many the latest read has brought

	bytes, steps uint64 // all that has come, and the packs and chunks that it has ended
}

func (r *reader) inMidFrame() bool { return r.filled > 0 || r.coming != nil || r.inMidRecord }

// room appends to spans where the next bytes go.
func (c *Conn) room(spans [][]byte) (_ [][]byte, err error) {
	r := &c.in
	if r.block == nil {
		if r.block, err = c.blocks.New(bufferSize); err != nil {
			return spans, err
		}
	}
	r.direct = 0
	if e := r.coming; e != nil && len(e.left) > 0 {
		spans = append(spans, e.left[:min(len(e.left), mostSpans-1)]...)
		r.direct = iov.Size(spans)
		if len(e.left) >= mostSpans {
			return spans, nil
		}
	}
	end := bufferSize
	if r.expecting > 0 {
		end = max(r.filled, r.wanted) + lookAhead
	}
	return append(spans, r.block.Mem[r.filled:end]), nil
}

// took hands the sink what is whole, now that n more bytes have come.
func (c *Conn) took(n int) {
	r := &c.in
	r.bytes += uint64(n)
	direct := min(n, r.direct)
	if direct > 0 {
		r.coming.advance(direct)
	}
	r.filled += n - direct
	r.calls, r.delivering = 0, true
	err := c.deliver()
	r.delivering = false
	c.burst.Heard()
	if err != nil {
		c.fail(err)
	} else if r.inMidFrame() {
		c.startGuard()
	}
}

// deliver leaves the beginning of a frame at the start of the block.
func (c *Conn) deliver() error {
	r := &c.in
	for at := 0; ; {
		block, rest := r.block, r.block.Mem[at:r.filled]
		used, more, err := c.deliverNext(rest)
		switch {
		case err != nil || c.stopped:
			return err
		case !more:
			r.filled = copy(block.Mem, rest[used:])
			return nil
		case r.block == block: // else a pack has taken it, and the rest is at the start of another
			at += used
		}
	}
}

// deliverNext takes what it can from the front of rest, and reports whether that has ended something.
func (c *Conn) deliverNext(rest []byte) (used int, more bool, err error) {
	r := &c.in
	r.wanted = 0
	switch {
	case r.coming != nil:
		return c.fillChunk(rest)
	case c.heardDone && len(rest) > 0:
		return 0, false, wire.Violation("more bytes after its last")
	case len(rest) < wire.WordSize:
		return 0, false, nil
	}
	if length := r.measurePack(rest); length > 0 {
		return length, true, c.deliverPack(rest[:length])
	}
	switch h, size := wire.Peek(rest); {
	case h.Kind() == wire.Chunk:
		return wire.WordSize, true, r.beginChunk(h.Value(), size)
	case h.Kind() == wire.Done && size == 0:
		c.heardDone = true
		c.finished.WakeAll()
		return wire.WordSize, true, nil
	case !h.Kind().Allows(size) && (h.Kind() != wire.Abort || size > wire.MaxText):
		return 0, false, wire.Violation(fmt.Sprintf("a frame of kind %d with %d bytes, which is unknown or out of range", h.Kind(), size))
	case len(rest) < wire.Length(size):
		r.wanted = wire.Length(size)
		return 0, false, nil
	default:
		return 0, false, carrier.SocketError(wire.Refusal(string(rest[wire.WordSize:][:size])))
	}
}

// measurePack gives the length of the whole frames at the front of rest.
func (r *reader) measurePack(rest []byte) (length int) {
	for {
		h, size, ok := wire.Next(rest[length:])
		if !ok {
			return length
		}
		if h.Kind() == wire.Call {
			r.calls++
		}
		length += wire.Length(size)
	}
}

// deliverPack gives the reader's own block away if the frames make good use of it, since
// it stays until all their messages are released. Other frames are copied.
func (c *Conn) deliverPack(frames []byte) (err error) {
	r := &c.in
	var pack *carrier.Block
	if 2*len(frames) >= bufferSize && &frames[0] == &r.block.Mem[0] {
		pack, err = c.swapBlock(len(frames))
	} else if pack, err = c.blocks.New(len(frames)); err == nil {
		copy(pack.Mem, frames)
	}
	if err != nil {
		return err
	}
	defer pack.Drop()
	pack.Len = len(frames)
	r.steps++
	return c.sink.Pack(pack)
}

// swapBlock gives the reader's block, and moves what follows its first used bytes to a new one.
func (c *Conn) swapBlock(used int) (*carrier.Block, error) {
	r := &c.in
	next, err := c.blocks.New(bufferSize)
	if err != nil {
		return nil, err
	}
	full := r.block
	r.block, r.filled = next, copy(next.Mem, full.Mem[used:r.filled])
	return full, nil
}

// rest gives the block back if it is empty, so that an idle connection has none.
func (r *reader) rest() {
	if r.block != nil && r.filled == 0 {
		r.block.Drop()
		r.block = nil
	}
}

// drop is for a connection that has ended.
func (r *reader) drop() {
	r.filled, r.coming = 0, nil
	r.rest()
	for _, e := range r.expected {
		if e != nil {
			e.release()
		}
	}
}
