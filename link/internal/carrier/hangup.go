package carrier

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// GraceTime is how long the socket may take to carry the cause of a failure.
const GraceTime = 100 * time.Millisecond

// Close passes over TLS, which would wait to say goodbye again, but over no wrapper of the program's.
func Close(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close() // nothing more is wanted of it
}

// HangUp closes conn, which has carried only notes. It tells the peer of a failure, if there is one.
func HangUp(conn net.Conn, failure error) {
	CloseAfter(conn, func() {
		if failure != nil {
			_ = wire.WriteNote(conn, wire.Note{Type: wire.NoteRefusal, Reason: failure.Error()})
		}
	})
}

// CloseAfter closes conn when write returns, or after GraceTime if it blocks. Such a last
// write is a courtesy, which may find the socket broken.
func CloseAfter(conn net.Conn, write func()) {
	closeSocket := sync.OnceFunc(func() { Close(conn) })
	defer closeSocket()
	defer time.AfterFunc(GraceTime, closeSocket).Stop() // not every net.Conn has deadlines
	write()
}

// SocketError is the failure of a connection whose socket has given err. It does not
// wrap io.EOF, which means a clean close to users.
func SocketError(err error) error {
	switch {
	case err == nil || errors.Is(err, wire.ErrProtocol):
		return err
	case errors.Is(err, wire.ErrRefused):
		return fmt.Errorf("link: %w: it dropped this connection (%s)", ucp.ErrPeerGone, err.Error())
	}
	return fmt.Errorf("link: %w: its socket ended without a goodbye (%s)", ucp.ErrPeerGone, err.Error())
}
