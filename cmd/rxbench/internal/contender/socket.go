package contender

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

const bufioSize = 64 << 10

// socket is net.Conn or bufio. The first pays for no framing, since both ends know the size. The second is what
// a Go program would write in link's place: buffers both ways, and a header with each message's size.
type socket struct {
	rendezvous
	network string
	ledger
	ctx     context.Context
	framed  bool
	secure  *tls.Config // or nil
	conn    net.Conn
	reader  *bufio.Reader
	in, out []byte

	mu     sync.Mutex // since any goroutine may send on a link
	writer *bufio.Writer
	header [8]byte
}

func openSocket(ctx context.Context, s harness.Setup) (harness.End, error) {
	secure, err := tlsConfig(s)
	if err != nil {
		return nil, err
	}
	network := "unix"
	if s.Transport == harness.TCP || s.OverTCP {
		network = "tcp"
	}
	r, err := listen(s, network)
	return &socket{
		rendezvous: r, network: network, ctx: ctx, framed: s.Contender == harness.Bufio, secure: secure,
		in: make([]byte, s.Largest), out: Touched(make([]byte, s.Largest)),
	}, err
}

// Connect does not wait at the leader, whose peer has dialled before it answered.
func (s *socket) Connect(addresses [][]byte) (err error) {
	if s.listener == nil {
		s.conn, err = net.Dial(s.network, string(addresses[0]))
	} else {
		s.conn, err = s.listener.Accept()
	}
	if err != nil {
		return err
	}
	plain := s.conn
	context.AfterFunc(s.ctx, func() { _ = plain.Close() })
	if s.secure != nil && s.listener == nil {
		s.conn = tls.Client(plain, s.secure)
	} else if s.secure != nil {
		s.conn = tls.Server(plain, s.secure)
	}
	s.reader, s.writer = bufio.NewReaderSize(s.conn, bufioSize), bufio.NewWriterSize(s.conn, bufioSize)
	return nil
}

func (s *socket) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	return s.runPlain(p, m, func(role harness.Role, n int64) error {
		return cmp.Or(play(role, n, s.send, s.receive), s.writer.Flush())
	})
}

func (s *socket) send() (err error) {
	if !s.framed {
		_, err = s.conn.Write(s.writeNext(s.out))
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	binary.LittleEndian.PutUint64(s.header[:], uint64(len(s.out)))
	_, _ = s.writer.Write(s.header[:]) // the writer gives an error again
	_, err = s.writer.Write(s.writeNext(s.out))
	return err
}

func (s *socket) receive() error {
	message := s.in
	if s.framed {
		if err := s.writer.Flush(); err != nil { // nothing more is ready to go
			return err
		}
		if _, err := io.ReadFull(s.reader, s.header[:]); err != nil {
			return err
		}
		message = s.in[:min(binary.LittleEndian.Uint64(s.header[:]), uint64(len(s.in)))]
	}
	if _, err := io.ReadFull(s.reader, message); err != nil {
		return err
	}
	return s.readNext(message, len(s.in))
}

func (s *socket) Close() (err error) {
	for _, c := range []io.Closer{s.conn, s.listener} {
		if c != nil {
			err = errors.Join(err, c.Close())
		}
	}
	return err
}
