// Package bulk moves what does not fit in a frame: the extents of regions, and large
// messages. Both go as pieces. One side asks for each, and the other serves it without
// its program. Whoever is to receive a piece's chunk expects it before the other hears
// of it, so the bytes never wait anywhere.
package bulk

import (
	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Mover has the pieces of one connection, whose lock guards it.
type Mover struct {
	// Sent and Received count the bytes of regions.
	Sent, Received uint64
	// Pulled counts those of offered messages, in both directions.
	Pulled uint64

	carrier  carrier.Carrier
	regions  *Regions
	peerName string

	// This side asks for these.
	waiting line.Line[Transfer] // those that have more to ask for
	pieces  []*piece            // by slot
	free    []*piece
	bytes   int // of the pieces under way

	// The peer asks for these.
	writes   []write // by slot
	offers   map[uint32]*Offer
	numbered uint32
	spares   line.Spares[Offer]

	// These are scratch space, so that a frame allocates nothing.
	request wire.Request
	spans   [][]byte
	words   wire.Words
}

// Start readies m for a connection.
func (m *Mover) Start(c carrier.Carrier, regions *Regions, peerName string) {
	m.carrier, m.regions, m.peerName = c, regions, peerName
	m.offers = make(map[uint32]*Offer)
}

var errOutOfTurn = wire.Violation("a piece out of turn")

// Hear takes a Decline, Pull, Read, Write or Verdict frame. Its error ends the connection.
func (m *Mover) Hear(h wire.Header, payload []byte) error {
	switch h.Kind() {
	case wire.Decline:
		m.hearDecline(h.Value(), wire.Denial(wire.Word(payload, 0)))
		return nil
	case wire.Verdict:
		return m.hearVerdict(h.Value(), wire.Outcome(wire.Word(payload, 0)))
	}
	return m.serve(h.Kind(), h.Value(), payload)
}

// Arrived is the carrier's Sink.Chunk.
func (m *Mover) Arrived(id wire.ChunkID, size int, discarded bool) error {
	if id < wire.Slots {
		return m.pieces[id].arrived(m, size)
	}
	return m.confirmWrite(uint32(id-wire.Slots), size, discarded)
}

// Revoke fails this side's transfers with r, and takes r's memory back from the carrier.
func (m *Mover) Revoke(r *Region) {
	for _, p := range m.pieces {
		if p.of != nil && p.of.memory == &r.memory {
			m.Abort(p.of, ErrRegionClosed)
		}
	}
	m.carrier.TakeBack(&r.memory)
}

// Holds reports whether the carrier still has some of r's memory.
func (m *Mover) Holds(r *Region) bool { return m.carrier.Holds(&r.memory) }

// Leave fails the Reads and Writes that have more to ask for. The others may still succeed.
func (m *Mover) Leave(cause error) {
	var failing []*Transfer
	for t := range m.waiting.All() {
		if t.kind != wire.Pull {
			failing = append(failing, t)
		}
	}
	for _, t := range failing {
		m.Abort(t, cause)
	}
}

// Idle reports that no piece of this side's Reads and Writes is under way.
func (m *Mover) Idle() bool {
	for _, p := range m.pieces {
		if p.step != stepNone && p.kind != wire.Pull {
			return false
		}
	}
	return true
}

// End fails the transfers that Leave has spared, once the connection has ended.
func (m *Mover) End(cause error) {
	for _, p := range m.pieces {
		if p.of != nil {
			m.Abort(p.of, cause)
		}
	}
	m.pieces, m.free = nil, nil
}
