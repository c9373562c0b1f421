package socket

import (
	"fmt"
	"math"
	"net"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

const (
	// joinSize is enough frames for one write. With the last, they fit a buffer, and twice that fits a window.
	joinSize = 110 << 10
	// mostUnsent is far more than flow control allows. It stops a peer that gives
	// credit or asks for answers, and never reads.
	mostUnsent = 16 << 20
)

var errUntaken = wire.Violation(fmt.Sprintf("it has asked for over %d MiB, and does not read them", mostUnsent>>20))

// Begin holds a frame back only in a burst. Push may do so for other reasons.
func (c *Conn) Begin(h wire.Header, size int) (payload []byte, held bool) {
	payload = c.out.frame(h, size)
	return payload, c.burst.On && carrier.MayHold(h, size) && c.out.size() < joinSize
}

// Push fails the connection at once if its socket is broken.
func (c *Conn) Push(h wire.Header, size int) (held bool, err error) {
	held = c.driver.hold(h, size)
	if !held || c.out.size() >= joinSize {
		c.send()
	}
	if c.broken != nil {
		c.failAfterReading()
	}
	return held, c.broken
}

// SendInPlace does nothing: beside a system call, the copy of one frame is cheap.
func (c *Conn) SendInPlace(wire.Header, int, [][]byte) (sent bool, err error) { return false, nil }

// Post drops the frame if the connection has ended.
func (c *Conn) Post(h wire.Header, payload []byte) {
	if !c.stopped && !c.saidDone {
		copy(c.out.frame(h, len(payload)), payload)
		c.send()
	}
}

// Flush ends a burst.
func (c *Conn) Flush() {
	c.burst.On = false
	c.send()
}

// Backlog leaves out what the kernel has taken, and chunks that are still in their own memory.
func (c *Conn) Backlog() int { return c.out.size() - c.out.borrowed }

// send writes the outbox. What the sink adds to it goes in one write, after the reading.
func (c *Conn) send() {
	switch {
	case c.out.shortage != nil:
		c.failSoon(fmt.Errorf("link: send: %w", c.out.shortage))
	case c.out.size() > mostUnsent:
		c.failSoon(errUntaken)
	}
	switch {
	case c.broken != nil || c.stopped:
		c.dropUnsent()
	case c.started && !c.in.delivering:
		c.driver.write()
	}
}

func (c *Conn) dropUnsent() {
	if c.out.size() > 0 {
		c.cutShort = true
	}
	c.out.advance(c.out.size())
}

// writeFailed takes the error of a write.
func (c *Conn) writeFailed(err error) {
	c.cutShort = true
	c.failSoon(carrier.SocketError(err))
	c.dropUnsent()
	c.finished.WakeAll()
}

// drained tells those who wait that the socket has taken bytes which were waiting for it.
func (c *Conn) drained() {
	c.finished.WakeAll()
	c.sink.Drained()
}

// SendChunk takes nil for an empty chunk.
func (c *Conn) SendChunk(id wire.ChunkID, m *carrier.Memory, spans [][]byte) error {
	switch {
	case c.broken != nil:
		return c.broken
	case c.saidDone:
		return net.ErrClosed
	}
	if err := c.out.chunk(id, m, spans); err != nil {
		return err
	}
	c.send()
	return nil
}

// TakeBack never leaves m in use, since no device reaches it.
func (c *Conn) TakeBack(m *carrier.Memory) {
	if c.out.holds(m) {
		c.out.takeBack(m)
		c.send()
	}
	for id, e := range c.in.expected {
		if e != nil && e.memory == m {
			c.Discard(wire.ChunkID(id))
		}
	}
}

// Holds is true until the kernel has a chunk's bytes, or has given them.
func (c *Conn) Holds(m *carrier.Memory) bool {
	return c.out.holds(m) || m.Region != nil && c.in.holds(m)
}

// AloneFrom has no limit, since the kernel gathers and scatters.
func (c *Conn) AloneFrom() int { return math.MaxInt }
