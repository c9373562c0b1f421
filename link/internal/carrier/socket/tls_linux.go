package socket

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"

	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// mostSealed bytes are encrypted for one write. With their records' overhead, they fit a buffer.
const mostSealed = 96 << 10

// BeneathTLS gives what to run TLS on, so that the socket can be polled.
func BeneathTLS(socket net.Conn) net.Conn {
	if _, twice := socket.(*tls.Conn); twice || !canPoll(socket) {
		return socket
	}
	return &beneathTLS{Conn: socket}
}

// NeverPoll spares a connection the second read that each record costs until it is polled.
func NeverPoll(conn net.Conn) {
	if beneath := pollableBeneath(conn); beneath != nil {
		beneath.unframed = true
	}
}

// pollableBeneath gives nil unless conn is TLS straight on the result of BeneathTLS.
func pollableBeneath(conn net.Conn) *beneathTLS {
	if secure, ok := conn.(*tls.Conn); ok {
		if beneath, own := secure.NetConn().(*beneathTLS); own && !beneath.unframed {
			return beneath
		}
	}
	return nil
}

// beneathTLS is what crypto/tls reads and writes. At first that is the socket itself. Once
// it is polled, a read never waits, and many records share each system call.
//
// No read goes past the end of a record. So crypto/tls holds none that we do not know of,
// and its buffer, which it never gives back, stays small.
type beneathTLS struct {
	net.Conn
	fd      *descriptor // nil until it is polled
	left    int         // of the record that is being read
	in, out ciphertext
	// unframed says that reads no longer follow the records, so that it cannot be polled.
	unframed bool
}

// ciphertext has a buffer only while it has bytes.
type ciphertext struct {
	pool   *recycle.Pool
	buffer []byte
	bytes  []byte // in buffer
}

// room moves the bytes to the front, and gives the rest of the buffer.
func (c *ciphertext) room() (_ []byte, err error) {
	if c.buffer == nil {
		if c.buffer, err = c.pool.Get(bufferSize); err != nil {
			return nil, err
		}
	}
	if cap(c.bytes) < bufferSize {
		c.bytes = append(c.buffer[:0], c.bytes...)
	}
	return c.buffer[len(c.bytes):], nil
}

func (c *ciphertext) grow(n int) { c.bytes = c.bytes[:len(c.bytes)+n] }

// advance removes the first n bytes.
func (c *ciphertext) advance(n int) {
	c.bytes = c.bytes[n:]
	if len(c.bytes) == 0 && c.buffer != nil {
		c.pool.Put(c.buffer)
		c.buffer, c.bytes = nil, nil
	}
}

// recordHead has a type, a version and the length.
const recordHead = 5

func recordSize(head []byte) int { return recordHead + int(binary.BigEndian.Uint16(head[3:])) }

func isRecord(head []byte) bool {
	const firstType, lastType = 20, 24
	return head[0] >= firstType && head[0] <= lastType
}

// NetConn is for carrier.SocketOf.
func (b *beneathTLS) NetConn() net.Conn { return b.Conn }

// errNothingYet leaves a tls.Conn as it was, so that the read can be repeated.
var errNothingYet = os.ErrDeadlineExceeded

func (b *beneathTLS) Read(p []byte) (int, error) {
	if b.fd == nil {
		return b.readBlocking(p)
	}
	if b.left == 0 && !b.hasRecord() {
		return 0, errNothingYet
	}
	if b.left == 0 {
		b.left = recordSize(b.in.bytes)
	}
	n := copy(p, b.in.bytes[:b.left])
	b.in.advance(n)
	b.left -= n
	return n, nil
}

func (b *beneathTLS) hasRecord() bool {
	return len(b.in.bytes) >= recordHead && len(b.in.bytes) >= recordSize(b.in.bytes)
}

func (b *beneathTLS) readBlocking(p []byte) (n int, err error) {
	switch {
	case b.unframed:
		return b.Conn.Read(p)
	case b.left > 0:
		n, err = b.Conn.Read(p[:min(len(p), b.left)])
	case len(p) < recordHead: // the reader is not crypto/tls, which always has room for 512
		b.unframed = true
		return b.Conn.Read(p)
	default:
		n, err = io.ReadFull(b.Conn, p[:recordHead])
		b.left, b.unframed = recordSize(p), err != nil || !isRecord(p)
	}
	b.left -= n
	return n, err
}

// fill reads the socket once.
func (b *beneathTLS) fill() error {
	room, err := b.in.room()
	if err != nil {
		return err
	}
	n, err := b.fd.read([][]byte{room})
	b.in.grow(n)
	b.in.advance(0) // gives the buffer back if nothing has come
	return err
}

func (b *beneathTLS) Write(p []byte) (int, error) {
	if b.fd == nil {
		return b.Conn.Write(p)
	}
	room, err := b.out.room()
	if err != nil {
		return 0, err
	}
	if len(p) > len(room) { // only answers of TLS's own can get here
		return 0, wire.Violation("it asks TLS for answers, and does not read them")
	}
	b.out.grow(copy(room, p))
	return len(p), nil
}

// flush reports whether the socket is full.
func (b *beneathTLS) flush() (full bool, err error) {
	if len(b.out.bytes) == 0 {
		return false, nil
	}
	n, full, err := b.fd.write([][]byte{b.out.bytes})
	if err != nil {
		n = len(b.out.bytes)
	}
	b.out.advance(n)
	return full, err
}

// tlsStream is a stream under TLS.
type tlsStream struct {
	conn    *tls.Conn
	beneath *beneathTLS
	emptied bool // conn has nothing left of its last record
}

func newTLSStream(conn *tls.Conn, fd *descriptor, buffers *recycle.Pool) *tlsStream {
	beneath := conn.NetConn().(*beneathTLS)
	beneath.fd, beneath.in.pool, beneath.out.pool = fd, buffers, buffers
	return &tlsStream{conn: conn, beneath: beneath}
}

// read asks conn only if it may have something, since crypto/tls allocates to look for more.
func (s *tlsStream) read(spans [][]byte) (total int, err error) {
	if !s.unread() {
		err = s.beneath.fill()
	}
	for _, span := range spans {
		for len(span) > 0 && err == nil && s.unread() {
			var n int
			n, err = s.conn.Read(span)
			span, total = span[n:], total+n
			s.emptied = len(span) > 0
		}
	}
	if errors.Is(err, errNothingYet) {
		err = nil
	}
	return total, err
}

func (s *tlsStream) write(spans [][]byte) (total int, full bool, err error) {
	if full, err = s.beneath.flush(); full || err != nil {
		return 0, full, err
	}
	for _, span := range spans {
		n, err := s.conn.Write(span[:min(len(span), mostSealed-total)])
		total += n
		if err != nil {
			return total, false, err
		}
	}
	full, err = s.beneath.flush()
	return total, full, err
}

func (s *tlsStream) unread() bool      { return !s.emptied || s.beneath.hasRecord() }
func (s *tlsStream) unwritten() bool   { return len(s.beneath.out.bytes) > 0 }
func (s *tlsStream) inMidRecord() bool { return len(s.beneath.in.bytes) > 0 }

func (s *tlsStream) close() {
	for _, c := range []*ciphertext{&s.beneath.in, &s.beneath.out} {
		c.advance(len(c.bytes))
	}
	s.beneath.fd.close()
}
