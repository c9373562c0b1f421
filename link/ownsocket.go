package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/ucxrx/ucxrx/link/internal/carrier/socket"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// These are for a program that opens and secures its sockets itself, or that has
// another protocol on the same port.

// DialConn is one try of Dial, over a socket that the program has opened. Config.Dial and
// Config.TLS do not apply. The socket is then the node's alone, and closed after a failure.
func (n *Node) DialConn(ctx context.Context, conn net.Conn) (*Peer, error) {
	p, err := n.newPeer(fmt.Sprint(conn.RemoteAddr()))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	defer n.running.Done()
	ctx, cancel := p.within(ctx)
	defer cancel()
	p.beginHandshake(conn)
	if err := p.endHandshake(n.local.Dial(ctx, conn)); err != nil {
		return nil, err
	}
	return p, nil
}

// ServeConn takes one client as Serve does, over a socket that the program has accepted, and
// returns when the handshake has ended. Config.TLS does not apply, and identify takes the place
// of Config.Accept and Config.Identify. The socket is then the node's alone, and closed after a failure.
func (n *Node) ServeConn(conn net.Conn, identify func(name string) (identity any, err error)) (*Peer, error) {
	first := conn
	if s, ok := conn.(*sniffed); ok {
		conn = s.Conn // whose kind decides the routes, and whether it is polled
	}
	p, err := n.newPeer("")
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	defer n.running.Done()
	if err := n.welcome(p, conn, first, identify); err != nil {
		return nil, err
	}
	return p, nil
}

// Sniff waits for a client's first four bytes, within conn's deadline, and reports whether they
// are a node's. Go on with the connection that it returns, which still has them: in ServeConn,
// or else in the other protocol.
func Sniff(conn net.Conn) (_ net.Conn, isNode bool, err error) {
	head := make([]byte, len(wire.Magic))
	if _, err := io.ReadFull(conn, head); err != nil {
		return nil, false, err
	}
	if isNode = string(head) == wire.Magic; !isNode {
		socket.NeverPoll(conn)
	}
	return &sniffed{Conn: conn, head: head}, isNode, nil
}

// sniffed is a connection with the bytes that have been taken from it.
type sniffed struct {
	net.Conn
	head []byte
}

func (s *sniffed) Read(p []byte) (int, error) {
	if len(s.head) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.head)
	s.head = s.head[n:]
	return n, nil
}

// BeneathTLS gives what to pass to tls.Client or tls.Server in place of conn, so that a node
// can poll beneath the *tls.Conn that it is then given, as it does with Config.TLS.
func BeneathTLS(conn net.Conn) net.Conn { return socket.BeneathTLS(conn) }
