//go:build linux && cgo && !ucxrx_noucx

package setup

import (
	"context"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/carrier/ucx"
	"github.com/ucxrx/ucxrx/link/internal/proof"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// attempt is one side's try of a UCX route. The server speaks first in each round: the
// proof, for shared memory; the addresses; and the end of the wire-up. A side that has
// failed passes at its next turn, and both then go on to the next route.
type attempt struct {
	*handshake
	via     wire.Route
	segment *proof.Segment // for shared memory, once it is open
	conn    *ucx.Conn      // once it has a lane
	leave   func()         // undoes the admission, once there is one
}

func (h *handshake) acceptUCX(ctx context.Context, via wire.Route, limit time.Duration) (err error) {
	a := &attempt{handshake: h, via: via}
	defer func() { a.end(err) }()
	var failure error
	if via == wire.ViaMemory {
		if err = a.challenge(ctx); err != nil {
			return err
		}
		failure = a.segment.Check()
	}
	if failure == nil {
		failure = a.join(ctx, nil)
	}
	if err = a.sayAddress(ctx, failure); err != nil {
		return err
	}
	theirs, err := a.hearAddress()
	if err != nil {
		return err
	}
	if failure = a.conn.Connect(theirs.Number, theirs.Address); failure == nil {
		failure = a.conn.AwaitWireUp(ctx, limit)
	}
	if err = a.say(ctx, wire.Note{Type: wire.NoteWired}, failure); err != nil {
		return err
	}
	_, err = a.hear(wire.NoteWired)
	return err
}

func (h *handshake) dialUCX(ctx context.Context, via wire.Route, limit time.Duration) (err error) {
	a := &attempt{handshake: h, via: via}
	defer func() { a.end(err) }()
	if via == wire.ViaMemory {
		if err = a.prove(ctx); err != nil {
			return err
		}
	}
	theirs, err := a.hearAddress()
	if err != nil {
		return err
	}
	failure := a.join(ctx, theirs.Address)
	if failure == nil {
		failure = a.conn.Connect(theirs.Number, theirs.Address)
	}
	if err = a.sayAddress(ctx, failure); err != nil {
		return err
	}
	if failure = a.conn.AwaitWireUp(ctx, limit); failure != nil && ctx.Err() != nil {
		return failure
	}
	if _, err = a.hear(wire.NoteWired); err != nil {
		return err
	}
	return a.say(ctx, wire.Note{Type: wire.NoteWired}, failure)
}

func (a *attempt) challenge(ctx context.Context) error {
	note := wire.Note{Type: wire.NoteChallenge}
	var failure error
	if a.segment, failure = proof.New(a.ucx.host); failure == nil {
		note.Segment, note.Token = a.segment.ID, a.segment.Token()
	}
	if err := a.say(ctx, note, failure); err != nil {
		return err
	}
	_, err := a.hear(wire.NoteProof)
	return err
}

func (a *attempt) prove(ctx context.Context) error {
	challenge, err := a.hear(wire.NoteChallenge)
	if err != nil {
		return err
	}
	var failure error
	a.segment, failure = proof.Claim(challenge.Segment, challenge.Token, a.ucx.host)
	return a.say(ctx, wire.Note{Type: wire.NoteProof}, failure)
}

// join takes the server's address, or nil in the server.
func (a *attempt) join(ctx context.Context, server []byte) (err error) {
	if a.leave, err = a.ucx.Admit(ctx); err == nil {
		a.conn, err = a.ucx.Join(a.via, server)
	}
	return err
}

func (a *attempt) sayAddress(ctx context.Context, failure error) error {
	note := wire.Note{Type: wire.NoteAddress}
	if failure == nil {
		note.Number, note.Address = a.conn.Address()
	}
	if failure == nil && a.via == wire.ViaMemory {
		a.segment.Put(note.Address)
		note.Address = nil
	}
	return a.say(ctx, note, failure)
}

// hearAddress believes no address for shared memory that has come over the socket.
func (a *attempt) hearAddress() (wire.Note, error) {
	note, err := a.hear(wire.NoteAddress)
	if err == nil && a.via == wire.ViaMemory {
		note.Address = a.segment.Take()
	}
	if err == nil && len(note.Address) == 0 {
		err = wire.Violation("an empty address")
	}
	return note, err
}

// say takes this side's turn. After a failure, it passes in place of the note.
func (a *attempt) say(ctx context.Context, note wire.Note, failure error) error {
	switch {
	case failure == nil:
		return wire.WriteNote(a.socket, note)
	case ctx.Err() != nil:
		return failure
	}
	if err := wire.WriteNote(a.socket, wire.Note{Type: wire.NotePass, Reason: failure.Error()}); err != nil {
		return err
	}
	return passed{failure}
}

func (a *attempt) hear(want wire.NoteType) (wire.Note, error) {
	note, err := wire.ReadNote(a.socket, want, wire.NotePass)
	if err == nil && note.Type == wire.NotePass {
		err = passed{peersCause(note.Reason)}
	}
	return note, err
}

// end makes the connection the handshake's carrier, or else frees it.
func (a *attempt) end(err error) {
	if a.segment != nil {
		a.segment.Close()
	}
	if a.leave != nil {
		a.leave()
	}
	if err == nil {
		a.conn.Adopt(a.socket)
		a.carrier = a.conn
	} else if a.conn != nil {
		Abandon(a.conn, nil)
	}
}
