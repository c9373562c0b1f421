package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/link/internal/carrier/socket"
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
			n.accept(p, conn)
			<-slots
		}()
	}
}

func (n *Node) accept(p *Peer, conn net.Conn) {
	if n.cfg.TLS != nil {
		conn = socket.Secure(conn, tls.Server, n.cfg.TLS)
	}
	p.beginHandshake(conn)
	agreed, err := n.local.Accept(p.life, conn, func(name string) error { return n.identify(p, conn, name) })
	if p.endHandshake(agreed, err) == nil {
		agreed.Confirm()
	}
}

func isShortage(err error) bool {
	var errno unix.Errno
	return errors.As(err, &errno) && slices.Contains([]unix.Errno{unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM}, errno)
}
