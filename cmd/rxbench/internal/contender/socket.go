package contender

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// rendezvous is where the leader of a contender that dials waits for its peer.
type rendezvous struct {
	network  string
	listener net.Listener // nil at the peer
}

func listen(s harness.Setup, network string) (r rendezvous, err error) {
	r.network = network
	address := "127.0.0.1:0"
	if network == "unix" {
		address = "" // the kernel picks an abstract name
	}
	if s.Leader {
		r.listener, err = net.Listen(network, address)
	}
	return r, err
}

func (r rendezvous) Address() []byte {
	if r.listener == nil {
		return nil
	}
	return []byte(r.listener.Addr().String())
}

// socket is net.Conn. Both ends know the size, so it pays for no framing.
type socket struct {
	rendezvous
	ctx         context.Context
	secure      *tls.Config // or nil
	plain, conn net.Conn    // beneath any TLS, and above it
	reader      *bufio.Reader
	in, out     []byte
}

func openSocket(ctx context.Context, s harness.Setup) (harness.End, error) { return newSocket(ctx, s) }

func newSocket(ctx context.Context, s harness.Setup) (*socket, error) {
	secure, err := tlsConfig(s)
	if err != nil {
		return nil, err
	}
	network := "unix"
	if s.Transport == harness.TCP || s.OverTCP {
		network = "tcp"
	}
	r, err := listen(s, network)
	return &socket{rendezvous: r, ctx: ctx, secure: secure, in: make([]byte, s.Largest), out: bytes.Repeat([]byte{1}, s.Largest)}, err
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
	s.plain = s.conn
	switch {
	case s.secure != nil && s.listener == nil:
		s.conn = tls.Client(s.plain, s.secure)
	case s.secure != nil:
		s.conn = tls.Server(s.plain, s.secure)
	}
	s.reader = bufio.NewReader(s.conn)
	context.AfterFunc(s.ctx, func() { _ = s.Close() })
	return nil
}

func (s *socket) Run(p harness.Pass, m *harness.Meter) (harness.Tally, error) {
	return runCounted(p, m, func(role harness.Role, n int64) error { return play(s, role, n, 1) })
}

func (s *socket) send(int64) error {
	_, err := s.conn.Write(s.out)
	return err
}

func (s *socket) receive(int64) error {
	_, err := io.ReadFull(s.reader, s.in)
	return err
}

func (s *socket) Close() (err error) {
	for _, c := range []io.Closer{s.plain, s.listener} {
		if c != nil {
			err = errors.Join(err, c.Close())
		}
	}
	return err
}
