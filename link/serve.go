package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxHandshakes run at once for each listener; further clients wait in its backlog.
	maxHandshakes = 1024
	// acceptPause is the wait after running out of descriptors or memory.
	acceptPause = 100 * time.Millisecond
)

// Serve takes clients from l, which may be of any kind, until l
// fails, either is closed or Shutdown begins. It closes l, and its error is then
// ucp.ErrClosed. A client's messages go to Handle or Recv.
func (n *Node) Serve(l net.Listener) error {
	closeListener := sync.OnceFunc(func() { _ = l.Close() }) // a second call waits for the first
	if err := n.enter(); err != nil {
		closeListener()
		return err
	}
	defer n.running.Done()
	defer closeListener() // so that the port is free when Close returns
	defer context.AfterFunc(n.listening, closeListener)()

	slots := make(chan struct{}, maxHandshakes)
	for {
		slots <- struct{}{}
		conn, err := l.Accept()
		if isShortage(err) {
			<-slots
			time.Sleep(acceptPause)
			continue
		} else if err != nil {
			return fmt.Errorf("link: serve: %w", err)
		}
		p, err := n.newPeer("")
		if err != nil {
			return errors.Join(err, conn.Close())
		}
		go func() {
			defer n.running.Done()
			n.serveClient(p, conn)
			<-slots
		}()
	}
}

func (n *Node) serveClient(p *Peer, conn net.Conn) {
	if n.cfg.TLS != nil {
		conn = tls.Server(BeneathTLS(conn), n.cfg.TLS)
	}
	_ = n.welcome(p, conn, conn, func(name string) (any, error) { return n.cfg.identify(conn, name) }) // it is logged
}

// welcome is a server's handshake. It reads the client's hello from first.
func (n *Node) welcome(p *Peer, conn net.Conn, first io.Reader, identify func(name string) (any, error)) error {
	p.beginHandshake(conn)
	agreed, err := n.local.Accept(p.life, conn, first, func(name string) error { return p.admit(name, identify) })
	if err = p.endHandshake(agreed, err); err == nil {
		agreed.Confirm()
	}
	return err
}

func isShortage(err error) bool {
	var errno unix.Errno
	return errors.As(err, &errno) && slices.Contains([]unix.Errno{unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM}, errno)
}
