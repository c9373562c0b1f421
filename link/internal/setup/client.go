package setup

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Dial is the client's side.
func (l *Local) Dial(ctx context.Context, socket net.Conn) (Agreed, error) {
	h := &handshake{Local: l, socket: socket}
	return h.run(ctx, h.clientSteps)
}

func (h *handshake) clientSteps(ctx context.Context) (err error) {
	h.greet(wire.NoteHello)
	if err = wire.WriteNote(h.socket, h.ours); err != nil {
		return err
	}
	if h.theirs, err = wire.ReadNote(h.socket, wire.NoteWelcome); err != nil {
		return err
	}
	if err = h.choose(); err != nil {
		return err
	}
	if err = h.tryUCX(ctx, h.dialUCX); err != nil {
		return err
	}
	// The server has the last word even if no route is left, since it may be going.
	_, err = wire.ReadNote(h.socket, wire.NoteAccepted)
	switch {
	case len(h.left) == 0 && (err == nil || errors.Is(err, wire.ErrRefused)):
		return fmt.Errorf("link: %w: %s", wire.ErrRefused, h.noRoute())
	case err != nil || h.carrier != nil:
		return err
	}
	h.framed = true
	return h.takeSocket(nil)
}
