package carrier

import (
	"net"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// HearTime is how long the socket may take to carry the cause of a failure.
const HearTime = 100 * time.Millisecond

// SocketOf is the connection under any TLS.
func SocketOf(conn net.Conn) net.Conn {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return wrapper.NetConn()
	}
	return conn
}

// HangUp closes conn. Telling the peer of a failure is a courtesy, which may find the socket broken.
func HangUp(conn net.Conn, failure error) {
	if failure != nil {
		_ = conn.SetWriteDeadline(time.Now().Add(HearTime))
		_ = wire.WriteNote(conn, wire.Note{Type: wire.NoteRefusal, Reason: failure.Error()})
	}
	_ = SocketOf(conn).Close() // TLS would wait to say goodbye again
}
