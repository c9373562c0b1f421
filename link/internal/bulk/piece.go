package bulk

import "github.com/ucxrx/ucxrx/link/internal/wire"

const (
	pieceSize = 512 << 10
	// pieceWindow bounds the bytes under way, behind which a call may have to wait.
	pieceWindow = 2 << 20
)

// piece is a slot of the side that asks. It is free again once the peer has answered.
type piece struct {
	slot  uint32
	kind  wire.Kind
	step  step
	of    *Transfer // nil once that has ended
	spans [][]byte  // of its local memory
	size  int
}

// step is what a piece waits for.
type step uint8

const (
	stepNone step = iota
	stepChunk
	stepReady
	stepWritten
)

func (p *piece) chunk() wire.ChunkID { return wire.ChunkOf(p.kind, p.slot) }

// askForPieces fills the window. Transfers take turns, a piece at a time.
func (m *Mover) askForPieces() {
	for !m.waiting.Empty() && m.bytes < pieceWindow && len(m.pieces)-len(m.free) < wire.Slots {
		t := m.waiting.First()
		m.waiting.Remove(&t.spot)
		if err := m.askForPiece(t); err != nil {
			m.Abort(t, t.localError(err))
		} else if len(t.left) > 0 {
			m.waiting.Push(&t.spot, t)
		}
	}
}

func (m *Mover) askForPiece(t *Transfer) error {
	if len(m.free) == 0 {
		p := &piece{slot: uint32(len(m.pieces))}
		m.pieces, m.free = append(m.pieces, p), append(m.free, p)
	}
	p, next := m.free[len(m.free)-1], stepReady
	m.request = p.cut(t, m.request, m.carrier.AloneFrom())
	if t.kind != wire.Write {
		next = stepChunk
		if err := m.carrier.Expect(p.chunk(), t.memory, p.spans); err != nil {
			clear(p.spans)
			return err
		}
	}
	m.free = m.free[:len(m.free)-1]
	m.bytes += p.size
	p.step, p.of = next, t
	t.open++
	m.carrier.Post(t.kind.With(p.slot), m.request)
	return nil
}

func (t *Transfer) localError(err error) error {
	if r := t.memory.Region; r != nil && r.Closed() {
		return ErrRegionClosed
	}
	return err
}

// cut takes the piece off the front of t, and writes its request. An extent of
// aloneFrom bytes or more shares its pieces with no other.
func (p *piece) cut(t *Transfer, room []byte, aloneFrom int) wire.Request {
	request := wire.StartRequest(room, &t.key, t.reach)
	p.kind, p.spans, p.size = t.kind, p.spans[:0], 0
	for len(t.left) > 0 && p.size < pieceSize && len(p.spans) < wire.MaxRanges {
		e := &t.left[0]
		if p.size > 0 && max(e.Len, len(p.spans[0])) >= aloneFrom {
			break
		}
		n := min(e.Len, pieceSize-p.size)
		request = request.Add(e.Remote, n)
		p.spans = append(p.spans, t.bytes[e.Local:][:n])
		p.size += n
		*e = Extent{e.Local + n, e.Remote + n, e.Len - n}
		if e.Len == 0 {
			t.left = t.left[1:]
		}
	}
	return request
}

func (m *Mover) hearVerdict(slot uint32, o wire.Outcome) error {
	if slot >= uint32(len(m.pieces)) {
		return errOutOfTurn
	}
	switch p := m.pieces[slot]; {
	case o == wire.Ready && p.step == stepReady:
		return p.send(m)
	case o == wire.Written && p.step == stepWritten:
		p.finish(m)
	case o > wire.Written && p.step != stepNone && (p.step != stepChunk || m.carrier.Unexpect(p.chunk())):
		if t := p.of; t != nil {
			m.Abort(t, t.refusal(m.peerName, o))
		}
		p.finish(m)
	default:
		return errOutOfTurn
	}
	return nil
}

// send sends an empty chunk for a Write that has ended, which changes no byte.
func (p *piece) send(m *Mover) error {
	p.step = stepWritten
	if t := p.of; t != nil {
		err := m.carrier.SendChunk(p.chunk(), t.memory, p.spans)
		if err == nil {
			m.Sent += uint64(p.size)
			return nil
		}
		m.Abort(t, t.localError(err))
	}
	return m.carrier.SendChunk(p.chunk(), nil, nil)
}

func (p *piece) arrived(m *Mover, size int) error {
	if size != p.size {
		return wire.ErrMalformed
	}
	if p.kind == wire.Read {
		m.Received += uint64(size)
	} else {
		m.Pulled += uint64(size)
	}
	p.finish(m)
	return nil
}

func (p *piece) finish(m *Mover) {
	t := p.of
	m.bytes -= p.size
	m.free = append(m.free, p)
	p.step, p.of = stepNone, nil
	clear(p.spans) // they would keep a region's memory from the garbage collector
	if t != nil {
		t.open--
		if t.open == 0 && len(t.left) == 0 {
			t.end(nil)
		}
	}
	m.askForPieces()
}
