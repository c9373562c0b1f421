package link

import (
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// The side that runs a transfer asks for its pieces. Whoever is to receive a piece
// has posted the receive before the other hears of it, so that the data never wait
// in UCX. All of these need the peer's lock.

const (
	pieceSize = 512 << 10
	// pieceWindow bounds the bytes under way, behind which a call may have to wait.
	pieceWindow = 2 << 20
)

// transfers is this side's Reads and Writes with one peer.
type transfers struct {
	line     line[transfer] // those that have more to ask for
	pieces   []*askedPiece  // by slot
	free     []*askedPiece
	bytes    int            // of the pieces under way
	requests *engine.Buffer // a page for each slot
}

func (all *transfers) idle() bool { return len(all.free) == len(all.pieces) }

// askedPiece is a slot. It is free again once the peer has answered and UCX is done.
type askedPiece struct {
	peer *Peer
	slot uint32
	move engine.Move

	step  step
	of    *transfer     // nil once that has ended
	local *Region       // nil while the slot is free
	parts []engine.Part // of local
	size  int
}

// step is what a piece waits for.
type step uint8

const (
	stepNone step = iota
	stepData
	stepReady
	stepWritten
	stepSent // the peer's answer has overtaken the end of the send
)

// askForPieces fills the window. Transfers take turns, a piece at a time.
func (p *Peer) askForPieces() {
	all := &p.transfers
	for all.line.first != nil && all.bytes < pieceWindow && len(all.pieces)-len(all.free) < pieceSlots {
		t := all.line.first.of
		all.line.remove(&t.turn)
		if err := p.askForPiece(t); err != nil {
			p.endTransfer(t, err)
		} else if len(t.left) > 0 && !t.ended {
			all.line.push(&t.turn, t)
		}
	}
}

func (p *Peer) askForPiece(t *transfer) error {
	all := &p.transfers
	a, err := p.freePiece()
	if err != nil {
		return err
	}
	at := int(a.slot) * page
	request := a.cut(t, all.requests.Bytes()[at:at+page], p.ep.OverRDMA())
	next := stepReady
	if t.form == formRead {
		next = stepData
		if err := a.move.Receive(p.ep, dataTag(p.number, formReadData, a.slot), a.parts); err != nil {
			clear(a.parts)
			return localError(err)
		}
	}
	all.free = all.free[:len(all.free)-1]
	all.bytes += a.size
	a.step, a.of, a.local = next, t, t.local
	t.open++
	p.post(pieceHeader(0, t.form, a.slot), engine.Part{Buffer: all.requests, Offset: at, Len: len(request)})
	return nil
}

func localError(err error) error {
	if errors.Is(err, engine.ErrBufferClosed) {
		return errRegionClosed
	}
	return err
}

// freePiece leaves its result as the last of the free ones.
func (p *Peer) freePiece() (_ *askedPiece, err error) {
	all := &p.transfers
	if all.requests == nil {
		if all.requests, err = p.lane.context.NewBuffer(pieceSlots * page); err != nil {
			return nil, err
		}
	}
	if len(all.free) == 0 {
		a := &askedPiece{peer: p, slot: uint32(len(all.pieces))}
		a.move.OnEnd = a.moved
		all.pieces, all.free = append(all.pieces, a), append(all.free, a)
	}
	return all.free[len(all.free)-1], nil
}

// cut takes the piece off the front of t, and writes its request. With alone, a large
// extent shares its pieces with no other, since RDMA copies what is not in one span.
func (a *askedPiece) cut(t *transfer, room []byte, alone bool) pieceRequest {
	request := startRequest(room, &t.key, t.reach)
	a.parts, a.size = a.parts[:0], 0
	for len(t.left) > 0 && a.size < pieceSize && len(a.parts) < maxRanges {
		e := &t.left[0]
		if alone && a.size > 0 && max(e.Len, a.parts[0].Len) >= engine.InPlaceFrom {
			break
		}
		n := min(e.Len, pieceSize-a.size)
		request = request.add(e.Remote, n)
		a.parts = append(a.parts, engine.Part{Buffer: t.local.buffer, Offset: e.Local, Len: n})
		a.size += n
		*e = Extent{e.Local + n, e.Remote + n, e.Len - n}
		if e.Len == 0 {
			t.left = t.left[1:]
		}
	}
	return request
}

// receiveVerdict's error ends the peer.
func (p *Peer) receiveVerdict(value uint32) error {
	slot, v := int(value&(1<<verdictShift-1)), verdict(value>>verdictShift)
	if slot >= len(p.transfers.pieces) {
		return errOutOfTurn
	}
	switch a := p.transfers.pieces[slot]; {
	case v == verdictReady && a.step == stepReady:
		return a.sendData()
	case v == verdictWritten && a.step == stepWritten:
		a.answered()
	case v > verdictWritten && (a.step == stepReady || a.step == stepWritten || a.step == stepData && a.move.Cancel()):
		if a.of != nil {
			p.endTransfer(a.of, p.refusal(a.of, v))
		}
		a.answered()
	default:
		return errOutOfTurn
	}
	return nil
}

var errOutOfTurn = violation("a piece out of turn")

// sendData sends none for a transfer that has ended, which changes no byte.
func (a *askedPiece) sendData() error {
	p := a.peer
	tag := dataTag(p.out.number, formWriteData, a.slot)
	a.step = stepWritten
	if t := a.of; t != nil {
		err := a.move.Send(p.ep, tag, a.parts)
		if err == nil {
			p.traffic.transferredOut += uint64(a.size)
			return nil
		}
		p.endTransfer(t, localError(err))
	}
	return a.move.Send(p.ep, tag, nil)
}

func (a *askedPiece) answered() {
	if a.move.InFlight() {
		a.step = stepSent
	} else {
		a.finish()
	}
}

// moved is the end of the piece's receive or send.
func (a *askedPiece) moved(size int, err error) {
	switch p := a.peer; {
	case p.ended(), err != nil && a.step != stepData: // the endpoint has failed, which ends the peer
	case a.step == stepSent:
		a.finish()
	case a.step != stepData:
	case err != nil:
		p.end(failed, fmt.Errorf("link: %w", err))
	case size != a.size:
		p.end(failed, errMalformed)
	default:
		p.traffic.transferredIn += uint64(size)
		a.finish()
	}
}

func (a *askedPiece) finish() {
	p, all, t := a.peer, &a.peer.transfers, a.of
	all.bytes -= a.size
	all.free = append(all.free, a)
	a.step, a.of, a.local = stepNone, nil, nil
	clear(a.parts) // they would keep the region's memory from the garbage collector
	if t != nil {
		t.open--
		if t.open == 0 && len(t.left) == 0 {
			p.endTransfer(t, nil)
		}
	}
	if p.phase == leaving {
		p.changed.WakeAll()
	}
	p.askForPieces()
}

// abandonPieces has the data of a read discarded, where that can be done.
func (p *Peer) abandonPieces(t *transfer) {
	for _, a := range p.transfers.pieces {
		if a.of != t {
			continue
		}
		a.of = nil
		if a.step == stepData {
			a.move.LetGo()
		}
	}
}

func (p *Peer) letGoAsked(r *Region) {
	for _, a := range p.transfers.pieces {
		if a.local != r {
			continue
		}
		if a.of != nil {
			p.endTransfer(a.of, errRegionClosed)
		}
		a.move.LetGo()
	}
}

// endLine fails the transfers that have more to ask for. The others may still succeed.
func (p *Peer) endLine() {
	for p.transfers.line.first != nil {
		p.endTransfer(p.transfers.line.first.of, p.cause)
	}
}

// endAsked is for a peer that has ended.
func (p *Peer) endAsked() {
	all := &p.transfers
	for _, a := range all.pieces {
		if a.of != nil {
			p.endTransfer(a.of, p.cause)
		}
		if a.step == stepData {
			p.lane.dropReceive(&a.move)
		}
	}
	if all.requests != nil {
		_ = all.requests.Close() // sends in flight keep it until they end
	}
	*all = transfers{}
}
