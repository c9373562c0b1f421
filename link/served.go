package link

import (
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// A node serves the pieces that peers ask of its regions, on whichever goroutine has
// polled. All of these need the peer's lock.

// servedPiece is one of the peer's slots.
type servedPiece struct {
	peer *Peer
	slot uint32
	move engine.Move

	// While the move is in flight.
	form    form
	region  *Region // and else nil
	size    int
	revoked bool   // the rest of a write is being discarded
	next    *frame // a request that has overtaken the end of the last one's send
}

// receiveRequest takes over f. An error ends the peer.
func (p *Peer) receiveRequest(f *frame) error {
	p.lane.worker.ExpectMore()
	for int(f.value) >= len(p.served) {
		s := &servedPiece{peer: p, slot: uint32(len(p.served))}
		s.move.OnEnd = s.moved
		p.served = append(p.served, s)
	}
	switch s := p.served[f.value]; {
	case !s.move.InFlight():
		return s.serve(f)
	case s.form == formRead && s.next == nil:
		s.next = f
		return nil
	}
	f.recycle()
	return errOutOfTurn
}

func (s *servedPiece) serve(f *frame) error {
	defer f.recycle()
	request := pieceRequest(f.data)
	size, ok := request.check()
	if !ok {
		return errMalformed
	}
	r := s.peer.node.region(request.key())
	switch {
	case r == nil:
		s.answer(verdictNoKey)
	case r.access&f.form.needs() == 0:
		s.answer(verdictForbidden)
	case request.reach() > r.size:
		s.answer(verdictOutside)
	default:
		s.form, s.size, s.revoked = f.form, size, false
		s.start(r, request)
	}
	return nil
}

func (f form) needs() Access {
	if f == formRead {
		return Readable
	}
	return Writable
}

func (s *servedPiece) start(r *Region, request pieceRequest) {
	p := s.peer
	var room [maxRanges]engine.Part
	parts := room[:request.ranges()]
	for i := range parts {
		parts[i].Buffer = r.buffer
		parts[i].Offset, parts[i].Len = request.at(i)
	}
	var err error
	if s.form == formRead {
		err = s.move.Send(p.ep, dataTag(p.out.number, formReadData, s.slot), parts)
	} else {
		err = s.move.Receive(p.ep, dataTag(p.number, formWriteData, s.slot), parts)
	}
	if s.move.InFlight() {
		s.region = r
	}
	switch {
	case errors.Is(err, engine.ErrBufferClosed):
		s.answer(verdictNoKey)
	case err != nil: // if it was the endpoint that failed, so does this
		s.answer(verdictNoMemory)
	case s.form == formRead:
		p.traffic.transferredOut += uint64(s.size)
	default:
		s.answer(verdictReady)
	}
}

func (s *servedPiece) answer(v verdict) {
	s.peer.signal(pieceHeader(0, formVerdict, s.slot|uint32(v)<<verdictShift))
}

// moved is the end of the piece's send or receive.
func (s *servedPiece) moved(size int, err error) {
	p := s.peer
	s.region = nil
	if p.ended() || err != nil && s.form == formRead { // the endpoint has failed, which ends the peer
		return
	}
	p.lane.worker.ExpectMore()
	if s.form == formRead {
		err = s.serveNext()
	} else {
		err = s.confirm(size, err)
	}
	if err != nil {
		p.end(failed, err)
	}
}

func (s *servedPiece) serveNext() error {
	f := s.next
	if f == nil {
		return nil
	}
	s.next = nil
	return s.serve(f)
}

// confirm answers the data of a write. There are none if the peer has given it up.
func (s *servedPiece) confirm(size int, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("link: %w", err)
	case size != s.size && size != 0:
		return errMalformed
	case s.revoked:
		s.answer(verdictNoKey)
	default:
		s.peer.traffic.transferredIn += uint64(size)
		s.answer(verdictWritten)
	}
	return nil
}

func (p *Peer) letGoServed(r *Region) {
	for _, s := range p.served {
		if s.region == r && s.move.LetGo() {
			s.revoked = true
		}
	}
}

// endServed is for a peer that has ended. The end of its endpoint takes the sends back.
func (p *Peer) endServed() {
	for _, s := range p.served {
		if s.next != nil {
			s.next.recycle()
		}
		if s.form == formWrite {
			p.lane.dropReceive(&s.move)
		}
	}
	p.served = nil
}
