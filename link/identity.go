package link

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// RemoteAddr is the other end of the peer's socket, or nil before there is one.
func (p *Peer) RemoteAddr() net.Addr {
	defer p.lock().Unlock()
	return p.remote
}

// LocalAddr is this end of the peer's socket, or nil before there is one.
func (p *Peer) LocalAddr() net.Addr {
	defer p.lock().Unlock()
	return p.local
}

// Identity is what Config.Identify made of this client, or nil.
func (p *Peer) Identity() any {
	defer p.lock().Unlock()
	return p.identity
}

// TLS describes the socket of a peer that has connected, or is nil if it has no TLS.
func (p *Peer) TLS() *tls.ConnectionState {
	mu := p.lock()
	conn, ok := p.socket.(*tls.Conn)
	ok = ok && p.conn.carrier != nil // ConnectionState would wait for TLS's handshake
	mu.Unlock()
	if !ok {
		return nil
	}
	state := conn.ConnectionState()
	return &state
}

// turnedAway is the error of Config.Accept or Config.Identify.
type turnedAway struct{ error }

func (e turnedAway) Unwrap() error { return e.error }

func (c *Config) identify(conn net.Conn, name string) (any, error) {
	if err := c.Accept(conn, name); err != nil || c.Identify == nil {
		return nil, err
	}
	return c.Identify(conn, name)
}

func (p *Peer) admit(name string, identify func(name string) (any, error)) error {
	identity, err := identify(name)
	defer p.lock().Unlock()
	p.name = wire.CutText(name, wire.MaxName)
	if err != nil {
		return turnedAway{err}
	}
	p.identity = identity
	return nil
}

var errHiddenUser = errors.New("the server's listener hides its Unix socket, and so the client's user: " +
	"give its connections a method NetConn() net.Conn, or set Config.Accept")

// SameUser is the default of Config.Accept. It refuses only another user on a Unix socket.
func SameUser(conn net.Conn, _ string) error {
	beneath := carrier.SocketOf(conn)
	if local := beneath.LocalAddr(); local == nil || !strings.HasPrefix(local.Network(), "unix") {
		return nil
	}
	socket, ok := beneath.(syscall.Conn)
	if !ok {
		return errHiddenUser
	}
	var user int
	var userErr error
	raw, err := socket.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { user, userErr = userOf(int(fd)) })
	}
	if err = errors.Join(err, userErr); err == nil && user != os.Geteuid() {
		err = fmt.Errorf("user %d is not the server's user: the server can allow it in Config.Accept", user)
	}
	return err
}
