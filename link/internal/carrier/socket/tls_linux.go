package socket

import (
	"crypto/tls"
	"errors"
	"net"
	"os"

	"github.com/ucxrx/ucxrx/internal/recycle"
)

// mostSealed bytes are encrypted for one write. With their records' overhead, they fit a buffer.
const mostSealed = 96 << 10

// Secure puts TLS on a socket, in a way that lets it be polled. Side is tls.Client or tls.Server.
func Secure(socket net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, cfg *tls.Config) net.Conn {
	if _, twice := socket.(*tls.Conn); !twice && canPoll(socket) {
		socket = &beneathTLS{Conn: socket}
	}
	return side(socket, cfg)
}

// beneathTLS is what crypto/tls reads and writes. At first that is the socket itself. Once
// it is polled, a read never waits, and records gather in a buffer so as to share a write.
type beneathTLS struct {
	net.Conn
	fd      *descriptor // nil until it is polled
	records records     // that have been read
	buffers *recycle.Pool
	buffer  []byte // nil while nothing is sealed
	sealed  []byte // what is left to write of it
}

// NetConn is for carrier.SocketOf.
func (b *beneathTLS) NetConn() net.Conn { return b.Conn }

// errNothingYet leaves a tls.Conn as it was, so that the read can be repeated.
var errNothingYet = os.ErrDeadlineExceeded

func (b *beneathTLS) Read(p []byte) (n int, err error) {
	switch {
	case b.fd == nil:
		n, err = b.Conn.Read(p)
	case b.fd.readable:
		n, err = b.fd.read([][]byte{p})
	}
	b.records.follow(p[:n])
	if n == 0 && err == nil {
		err = errNothingYet
	}
	return n, err
}

func (b *beneathTLS) Write(p []byte) (_ int, err error) {
	if b.fd == nil {
		return b.Conn.Write(p)
	}
	if b.buffer == nil {
		if b.buffer, err = b.buffers.Get(bufferSize); err != nil {
			return 0, err
		}
		b.sealed = b.buffer[:0]
	}
	if len(p) > cap(b.sealed)-len(b.sealed) { // only answers of TLS's own can get here
		return 0, errUntaken
	}
	b.sealed = append(b.sealed, p...)
	return len(p), nil
}

// flush reports whether the socket is full.
func (b *beneathTLS) flush() (full bool, err error) {
	if b.buffer == nil {
		return false, nil
	}
	n, full, err := b.fd.write([][]byte{b.sealed})
	b.sealed = b.sealed[n:]
	if !full {
		b.release()
	}
	return full, err
}

func (b *beneathTLS) release() {
	if b.buffer != nil {
		b.buffers.Put(b.buffer)
	}
	b.buffer, b.sealed = nil, nil
}

// tlsStream is a stream under TLS.
type tlsStream struct {
	conn    *tls.Conn
	beneath *beneathTLS
	emptied int // of the records that have been read, at least so many have nothing left in conn
}

func newTLSStream(conn *tls.Conn, fd *descriptor, buffers *recycle.Pool) *tlsStream {
	beneath := conn.NetConn().(*beneathTLS)
	beneath.fd, beneath.buffers = fd, buffers
	return &tlsStream{conn: conn, beneath: beneath}
}

// read asks conn only if it may have something, since crypto/tls allocates to look for more.
func (s *tlsStream) read(spans [][]byte) (total int, _ error) {
	for _, span := range spans {
		for len(span) > 0 && (s.unread() || s.beneath.fd.readable) {
			n, err := s.conn.Read(span)
			span, total = span[n:], total+n
			switch {
			case errors.Is(err, errNothingYet):
				s.emptied = s.beneath.records.ended
				return total, nil
			case err != nil:
				return total, err
			case len(span) > 0: // a Read gives one record, as far as there is room
				s.emptied++
			}
		}
	}
	return total, nil
}

func (s *tlsStream) write(spans [][]byte) (total int, full bool, err error) {
	if full, err = s.beneath.flush(); full || err != nil {
		return 0, full, err
	}
	for _, span := range spans {
		n, err := s.conn.Write(span[:min(len(span), mostSealed-total)])
		if total += n; err != nil {
			return total, false, err
		}
	}
	full, err = s.beneath.flush()
	return total, full, err
}

func (s *tlsStream) unread() bool      { return s.emptied < s.beneath.records.ended }
func (s *tlsStream) inMidRecord() bool { return s.beneath.records.inMidRecord() }
func (s *tlsStream) unwritten() bool   { return s.beneath.buffer != nil }

func (s *tlsStream) close() {
	s.beneath.release()
	s.beneath.fd.close()
}
