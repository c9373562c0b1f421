package contender

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"net"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
)

// socket is net.Conn. Both ends know the size, so it pays for no framing.
type socket struct {
	test     contest.Test
	network  string
	listener net.Listener // at the hub only
	conn     net.Conn
	reader   *bufio.Reader
	in, out  []byte
}

func openSocket(e contest.Entry, seat int) (_ contest.End, err error) {
	s := &socket{test: e.Test, network: "unix", in: make([]byte, e.Size), out: bytes.Repeat([]byte{1}, e.Size)}
	address := "" // the kernel picks an abstract name
	if e.Transport == contest.TCP {
		s.network, address = "tcp", "127.0.0.1:0"
	}
	if seat == contest.Hub {
		s.listener, err = net.Listen(s.network, address)
	}
	return s, err
}

func (s *socket) Address() []byte {
	if s.listener == nil {
		return nil
	}
	return []byte(s.listener.Addr().String())
}

func (s *socket) Connect(addresses [][]byte) (err error) {
	if s.listener == nil {
		s.conn, err = net.Dial(s.network, string(addresses[0]))
	} else {
		s.conn, err = s.listener.Accept()
		err = cmp.Or(err, s.listener.Close())
	}
	s.reader = bufio.NewReader(s.conn)
	return err
}

func (s *socket) Run(n int) (err error) {
	first, second := s.read, s.write
	if s.listener != nil {
		first, second = second, first
	}
	for i := 0; i < n && err == nil; i++ {
		// In a stream the hub's one message is the signal to start.
		if s.test == contest.PingPong {
			err = first(len(s.out))
		} else if i == 0 {
			err = first(1)
		}
		if err == nil {
			err = second(len(s.out))
		}
	}
	return err
}

func (s *socket) read(size int) error {
	_, err := io.ReadFull(s.reader, s.in[:size])
	return err
}

func (s *socket) write(size int) error {
	_, err := s.conn.Write(s.out[:size])
	return err
}

func (s *socket) Totals() contest.Totals { return contest.Totals{} }
func (s *socket) Close() error           { return s.conn.Close() }
