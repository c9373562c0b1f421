//go:build linux && cgo && !ucxrx_noucx

package ucx

import (
	"slices"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Frames are put into a pack, which mostly leaves at once. It is held back to take more
// during a burst of small messages, and while UCX is behind with what it has been given.
const (
	packSize = 64 << 10
	// mostInPack frames keep the receiver busy while the next pack fills.
	mostInPack = 512
	// UCX is behind once it has been given this many messages since its oldest pending one.
	mostAhead = 16
	// mostPending is far more than flow control allows. It stops a peer that asks for
	// answers of link's own, and never takes them.
	mostPending = 4096
	// A frame of more parts is copied, since pinning them would allocate.
	mostParts = 3
)

// sending is one UCX message on its way out.
type sending struct {
	move   engine.Move
	place  uint32
	size   int             // of a pack
	memory *carrier.Memory // of a chunk, until that is taken back
}

// Begin holds back only plain messages. A call or a reply has somebody waiting for it.
func (c *Conn) Begin(h wire.Header, size int) (payload []byte, held bool) {
	held = carrier.MayHold(h, size) && c.burst.On
	if len(c.pack)+wire.Length(size) > packSize || c.burst.frames == mostInPack {
		c.sendFull()
		held = false // so that Push polls
	}
	c.burst.frames++
	c.pack, payload = wire.Grow(c.pack, h, size)
	return payload, held
}

func (c *Conn) sendFull() {
	if len(c.pack) > 0 {
		c.sendPack()
		c.pollDue = true
	}
}

// Push is where a burst is noticed.
func (c *Conn) Push(h wire.Header, size int) (held bool, err error) {
	held = carrier.MayHold(h, size) && c.inBurst()
	if !held {
		c.sendHeld()
	}
	return held, c.afterSend(h)
}

func (c *Conn) afterSend(h wire.Header) error {
	if c.broken != nil { // the frame has its place, so no later one could be delivered
		c.fail(c.broken)
	} else if c.pollDue && h.Kind() != wire.Call { // a caller is about to poll anyway
		c.pollDue = false
		c.lane.slots.queue.Poll() // only polls move pending sends on, and bring credit
		if c.burst.On || len(c.pending) > 0 {
			c.lane.alarm.watch(c)
		}
	}
	return c.broken
}

// SendInPlace is for shared memory, where it beats packing. It copies the parts only if UCX has to come back for them.
func (c *Conn) SendInPlace(h wire.Header, size int, parts [][]byte) (sent bool, err error) {
	if !c.ep.OverMemory() || len(parts) > mostParts || len(c.pending) > 0 {
		return false, nil
	}
	if c.sendPack(); c.broken != nil {
		return true, c.afterSend(h)
	}
	ends := c.pack[:2*wire.WordSize]
	clear(ends)
	wire.PutHeader(ends, h, size)
	padding := ends[wire.WordSize : wire.Length(size)-size]
	c.spans = append(append(append(c.spans[:0], ends[:wire.WordSize]), parts...), padding)
	s := c.idle
	if err := s.move.SendSlices(c.ep, packTag(c.peerNumber, wire.Length(size), c.nextOut), c.spans); err != nil {
		c.failSoon(err)
	}
	clear(c.spans)
	c.nextOut++
	if s.move.InFlight() {
		c.addPending(size, nil)
		s.move.LetGo()
	}
	return true, c.afterSend(h)
}

// Post drops the frame if the connection has ended.
func (c *Conn) Post(h wire.Header, payload []byte) {
	if !c.stopped {
		room, _ := c.Begin(h, len(payload))
		copy(room, payload)
		c.sendHeld()
	}
}

// Backlog counts the packs that UCX has yet to send.
func (c *Conn) Backlog() int { return c.backlog }

func (c *Conn) isBehind() bool {
	return len(c.pending) > 0 && c.nextOut-c.pending[0].place >= mostAhead
}

// sendHeld sends the pack, unless that must wait for UCX to catch up.
func (c *Conn) sendHeld() {
	if !c.isBehind() {
		c.sendPack()
	}
}

// sendPack leaves an empty pack. If it fails, so does the connection.
func (c *Conn) sendPack() {
	size, buffer := len(c.pack), c.pack[:cap(c.pack)]
	c.pack, c.burst.frames = c.pack[:0], 0
	if size == 0 || c.broken != nil {
		return
	}
	err := c.idle.move.SendPooled(c.ep, packTag(c.peerNumber, size, c.nextOut), buffer, size)
	c.nextOut++
	if c.idle.move.InFlight() {
		c.addPending(size, nil)
		err = c.newPack()
	}
	if err != nil {
		c.failSoon(err)
	}
}

// newPack follows the loss of the last one's buffer to a pending send.
func (c *Conn) newPack() error {
	buffer, err := c.lane.network.buffers.Get(wire.MaxPack)
	if err != nil { // frames that are begun before the failure shows need somewhere to go
		buffer = make([]byte, wire.MaxPack)
	}
	c.pack, c.pooled = buffer[:0], err == nil
	return err
}

// addPending takes the idle sending, which is in flight as the latest message.
func (c *Conn) addPending(size int, memory *carrier.Memory) {
	s := c.idle
	s.place, s.size, s.memory = c.nextOut-1, size, memory
	c.pending = append(c.pending, s)
	c.backlog += size
	c.idle = c.newSending()
	c.pollDue = true
	if len(c.pending) > mostPending {
		c.failSoon(wire.Violation("it asks for more than it takes"))
	}
}

func (c *Conn) newSending() *sending {
	s := c.spares.Get()
	if s.move.OnEnd == nil {
		s.move.OnEnd = func(_ uint64, _ int, err error) { c.sent(s, err) }
	}
	return s
}

// sent is the end of a pending send. If that has failed, so has the endpoint.
func (c *Conn) sent(s *sending, err error) {
	at := slices.Index(c.pending, s)
	c.pending = slices.Delete(c.pending, at, at+1)
	c.backlog -= s.size
	s.memory = nil
	c.spares.Put(s)
	if err != nil || c.stopped {
		return
	}
	if !c.burst.On {
		c.sendHeld()
	}
	c.sink.Drained()
}
