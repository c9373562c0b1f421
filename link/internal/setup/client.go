package setup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/carrier/ucx"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Dial is the client's side. After a failure, it reports whether shared memory was the
// route while the network could be: then another try, with avoidMemory, may succeed.
func (l *Local) Dial(ctx context.Context, socket net.Conn, avoidMemory bool) (_ Agreed, tryNetwork bool, _ error) {
	h := &handshake{Local: l, socket: socket}
	hello := l.greeting(wire.NoteHello)
	if avoidMemory {
		hello.Host = ""
	}
	agreed, err := h.run(ctx, func(ctx context.Context) error { return h.clientSteps(ctx, hello) })
	return agreed, h.via == ucx.ViaMemory && l.UCX.HasNetwork, err
}

func (h *handshake) clientSteps(ctx context.Context, hello wire.Note) (err error) {
	if err = wire.WriteNote(h.socket, hello); err != nil {
		return err
	}
	if h.theirs, err = wire.ReadNote(h.socket, wire.NoteWelcome); err != nil {
		return err
	}
	if err = h.checkGreeting(); err != nil {
		return err
	}
	ready := wire.Note{Type: wire.NoteReady}
	if err = h.join(hello, h.theirs.Address, &ready); err != nil {
		if h.theirs.Reason != "" {
			err = fmt.Errorf("%w; the server has no shared memory left: %.*q", err, wire.MaxText, h.theirs.Reason)
		}
		return err
	}
	if err = h.conn.Connect(h.theirs.Number, h.theirs.Address); err != nil {
		return h.serversCause(err)
	}
	if err = wire.WriteNote(h.socket, ready); err != nil {
		return err
	}
	if err = h.conn.AwaitWireUp(ctx); err != nil {
		return h.serversCause(err)
	}
	_, err = wire.ReadNote(h.socket, wire.NoteAccepted)
	return err
}

// serversCause follows a failure to reach the server's worker. The socket tells better
// why, if the server has refused us or is going.
func (h *handshake) serversCause(own error) error {
	_ = h.socket.SetReadDeadline(time.Now().Add(carrier.HearTime)) // the read finds a broken socket
	_, err := wire.ReadNote(h.socket, wire.NoteAccepted)
	if err == nil {
		_, err = wire.ReadNote(h.socket, wire.NoteDone)
	}
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
		return own
	}
	return err
}
