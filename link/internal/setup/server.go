package setup

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/carrier/socket"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

var accepted = wire.Note{Type: wire.NoteAccepted}

// Accept is the server's side, but for Confirm. Admit gets the client's name, and may
// refuse it before it learns anything of this node. The hello is read from first, which is conn
// behind any bytes that have been taken from it.
func (l *Local) Accept(ctx context.Context, conn net.Conn, first io.Reader, admit func(name string) error) (Agreed, error) {
	h := &handshake{Local: l, socket: conn}
	agreed, err := h.run(ctx, func(ctx context.Context) error { return h.serverSteps(ctx, first, admit) })
	if err == nil && agreed.Route != wire.ViaSocket {
		agreed.unconfirmed = conn
	}
	return agreed, err
}

// Confirm ends the client's handshake. It comes once the carrier is started, so that a connection
// which the client believes in gets a proper goodbye. The socket's carrier has done it by then.
func (a Agreed) Confirm() {
	if a.unconfirmed != nil {
		_ = wire.WriteNote(a.unconfirmed, accepted) // the carrier finds a broken socket
	}
}

func (h *handshake) serverSteps(ctx context.Context, first io.Reader, admit func(name string) error) (err error) {
	_ = h.socket.SetReadDeadline(time.Now().Add(helloTime)) // the read finds a broken socket
	if h.theirs, err = wire.ReadNote(first, wire.NoteHello); err != nil {
		return h.explainTLS(err)
	}
	_ = h.socket.SetReadDeadline(time.Time{})
	if err = admit(h.theirs.Name); err != nil {
		return err
	}
	if err = socket.Room(); err != nil {
		return err
	}
	h.greet(wire.NoteWelcome)
	if err = h.choose(); err != nil {
		return err
	}
	if err = wire.WriteNote(h.socket, h.ours); err != nil {
		return err
	}
	switch err = h.tryUCX(ctx, h.acceptUCX); {
	case err != nil || h.carrier != nil:
		return err
	case len(h.left) == 0:
		return errors.New("link: " + h.noRoute())
	}
	return h.takeSocket(accepted.Bytes())
}

// explainTLS has a client without TLS refused in the clear. Else it would see only a hang-up, and try again.
func (h *handshake) explainTLS(err error) error {
	var plain tls.RecordHeaderError
	if !errors.As(err, &plain) || plain.Conn == nil {
		return err
	}
	h.socket = plain.Conn
	return wire.Violation("the server has TLS, and the client has none: check that both or neither use TLS")
}
