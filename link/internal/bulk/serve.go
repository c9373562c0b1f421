package bulk

import (
	"errors"

	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// write is a slot of the peer's, while its chunk is expected.
type write struct {
	expected bool
	size     int
}

// serve answers the peer's request for a piece, on whichever goroutine has polled.
func (m *Mover) serve(kind wire.Kind, slot uint32, request wire.Request) error {
	size, ok := request.Check()
	if !ok || slot >= wire.Slots {
		return wire.ErrMalformed
	}
	defer func() { clear(m.spans) }()
	if kind == wire.Pull {
		return m.serveOffer(slot, request, size)
	}
	switch r := m.regions.find(request.Key()); {
	case r == nil:
		m.answer(slot, wire.NoKey)
	case kind == wire.Read && !r.readable, kind == wire.Write && !r.writable:
		m.answer(slot, wire.Forbidden)
	case request.Reach() > len(r.bytes):
		m.answer(slot, wire.Outside)
	default:
		return m.serveRegion(kind, slot, r, request, size)
	}
	return nil
}

func (m *Mover) serveRegion(kind wire.Kind, slot uint32, r *Region, request wire.Request, size int) (err error) {
	m.spans = m.spans[:0]
	for i := range request.Ranges() {
		offset, length := request.Range(i)
		m.spans = append(m.spans, r.bytes[offset:][:length])
	}
	if kind == wire.Read {
		err = m.sendRead(slot, r, size)
	} else {
		err = m.expectWrite(slot, r, size)
	}
	switch {
	case err == nil || isFatal(err):
		return err
	case r.Registered().Closed():
		m.answer(slot, wire.NoKey)
	default:
		m.answer(slot, wire.Unserved)
	}
	return nil
}

// isFatal tells the end of the connection from the failure of one chunk.
func isFatal(err error) bool {
	return errors.Is(err, wire.ErrProtocol) || errors.Is(err, ucp.ErrPeerGone)
}

func (m *Mover) sendRead(slot uint32, r *Region, size int) error {
	err := m.carrier.SendChunk(wire.ChunkOf(wire.Read, slot), &r.memory, m.spans)
	if err == nil {
		m.Sent += uint64(size)
	}
	return err
}

func (m *Mover) expectWrite(slot uint32, r *Region, size int) error {
	if m.writes == nil {
		m.writes = make([]write, wire.Slots)
	}
	if m.writes[slot].expected {
		return errOutOfTurn
	}
	err := m.carrier.Expect(wire.ChunkOf(wire.Write, slot), &r.memory, m.spans)
	if err == nil {
		m.writes[slot] = write{expected: true, size: size}
		m.answer(slot, wire.Ready)
	}
	return err
}

// confirmWrite answers a chunk, which is empty if the peer has given its Write up.
func (m *Mover) confirmWrite(slot uint32, size int, discarded bool) error {
	w := &m.writes[slot]
	w.expected = false
	switch {
	case size != w.size && size != 0:
		return wire.ErrMalformed
	case discarded: // the region has been closed
		m.answer(slot, wire.NoKey)
	default:
		m.Received += uint64(size)
		m.answer(slot, wire.Written)
	}
	return nil
}

func (m *Mover) answer(slot uint32, o wire.Outcome) {
	m.carrier.Post(wire.Verdict.With(slot), m.words.Of(uint64(o)))
}
