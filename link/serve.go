package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/link/internal/setup"
)

const (
	// maxHandshakes run at once for each listener; further clients wait in its backlog.
	maxHandshakes = 1024
	// acceptPause is the wait after running out of descriptors or memory.
	acceptPause = 100 * time.Millisecond
)

// Serve takes clients from l, which may be TCP, a Unix socket or TLS, until l
// fails, either is closed or Shutdown begins. It closes l, and its error is then
// ucp.ErrClosed. A client's messages go to Handle or Recv.
func (n *Node) Serve(l net.Listener) error {
	defer l.Close()
	if err := n.enter(); err != nil { // so that the port is free when Close returns
		return err
	}
	defer n.running.Done()
	defer context.AfterFunc(n.listening, func() { _ = l.Close() })()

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

func (n *Node) accept(p *Peer, socket net.Conn) {
	p.beginHandshake(socket)
	agreed, err := n.local.Accept(p.life, socket, func(name string) error { return n.identify(p, socket, name) })
	if p.endHandshake(agreed, err) == nil {
		setup.Confirm(socket)
	}
}

func isShortage(err error) bool {
	var errno unix.Errno
	return errors.As(err, &errno) && slices.Contains([]unix.Errno{unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM}, errno)
}
