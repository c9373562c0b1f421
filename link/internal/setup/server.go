package setup

import (
	"context"
	"net"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/carrier/ucx"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Accept is the server's side, but for Confirm. Admit gets the client's name, and may
// refuse it before any address is exchanged.
func (l *Local) Accept(ctx context.Context, socket net.Conn, admit func(name string) error) (Agreed, error) {
	h := &handshake{Local: l, socket: socket}
	return h.run(ctx, func(ctx context.Context) error { return h.serverSteps(ctx, admit) })
}

// Confirm ends the client's handshake. It comes once the carrier is started, so
// that a connection which the client believes in gets a proper goodbye.
func Confirm(socket net.Conn) {
	_ = wire.WriteNote(socket, wire.Note{Type: wire.NoteAccepted}) // the carrier finds a broken socket
}

func (h *handshake) serverSteps(ctx context.Context, admit func(name string) error) (err error) {
	_ = h.socket.SetReadDeadline(time.Now().Add(helloTime)) // the read finds a broken socket
	if h.theirs, err = wire.ReadNote(h.socket, wire.NoteHello); err != nil {
		return err
	}
	_ = h.socket.SetReadDeadline(time.Time{})
	if err = admit(h.theirs.Name); err != nil {
		return err
	}
	if err = h.checkGreeting(); err != nil {
		return err
	}
	done, err := h.UCX.Admit(ctx)
	if err != nil {
		return err
	}
	defer done()
	if err = h.welcome(); err != nil {
		return err
	}
	ready, err := wire.ReadNote(h.socket, wire.NoteReady)
	if err != nil {
		return err
	}
	if err = h.conn.Connect(ready.Number, ready.Address); err != nil {
		return err
	}
	return h.conn.AwaitWireUp(ctx)
}

// welcome names the network if no lane over shared memory can be made.
func (h *handshake) welcome() error {
	welcome := h.greeting(wire.NoteWelcome)
	err := h.join(welcome, nil, &welcome)
	if err != nil && h.via == ucx.ViaMemory && h.UCX.HasNetwork {
		welcome.Host, welcome.Reason = "", err.Error()
		err = h.join(welcome, nil, &welcome)
	}
	if err != nil {
		return err
	}
	return wire.WriteNote(h.socket, welcome)
}
