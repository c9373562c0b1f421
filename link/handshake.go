package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/ucxrx/ucxrx/ucp"
)

const (
	// helloTime is for a client to say anything, and handshakeTime for all of it.
	helloTime     = 3 * time.Second
	handshakeTime = 15 * time.Second
	// hearTime is for the socket to explain a failure that UCX has reported first.
	hearTime = 100 * time.Millisecond
)

// keepAlive finds a cut cable or a crashed host in about 7 s.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 5}

// socketOf is the connection under any TLS.
func socketOf(conn net.Conn) net.Conn {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return wrapper.NetConn()
	}
	return conn
}

// handshake runs one side's steps. If they fail, it tells the other side why
// and closes conn.
func (p *Peer) handshake(ctx context.Context, conn net.Conn, steps func(context.Context, net.Conn) error) error {
	local, remote := conn.LocalAddr(), conn.RemoteAddr()
	mu := p.lock()
	if !p.ended() {
		p.phase, p.conn = handshaking, conn // so that the socket closes before the lane does
		p.local, p.remote = local, remote
	}
	mu.Unlock()
	if tcp, ok := socketOf(conn).(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // the handshake finds a broken socket
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = socketOf(conn).Close() })
	err := steps(ctx, conn)
	// A node that is closing refuses nobody, since its clients should try again.
	if err != nil && !errors.Is(err, ErrRefused) && p.Err() == nil {
		refuse(conn, err)
	}
	if !keep() && !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("link: handshake: %w", ctx.Err())
	}
	if err != nil {
		_ = socketOf(conn).Close()
		return err
	}
	p.log(slog.LevelInfo, "link: connected", slog.String("transports", strings.Join(p.Transports(), ",")))
	p.node.spawn(p.readNotes)
	p.node.spawn(p.watchEndpoint)
	p.warnOfShutdown()
	return nil
}

// refuse is a courtesy, which may find the socket broken.
func refuse(conn net.Conn, cause error) {
	_ = conn.SetWriteDeadline(time.Now().Add(hearTime))
	_ = writeNote(conn, note{Type: noteRefusal, Reason: cause.Error()})
}

func (p *Peer) becomeConnected() error {
	defer p.lock().Unlock()
	if !p.ended() {
		p.phase = connected
	}
	return p.endError()
}

// endHandshake fails the peer if err is not nil.
func (p *Peer) endHandshake(err error) {
	if err != nil {
		defer p.lock().Unlock()
		p.end(failed, err)
	}
}

func (p *Peer) clientSteps(ctx context.Context, conn net.Conn, a *attempt) error {
	hello := p.node.greeting(noteHello)
	if a.avoidMemory {
		hello.Host = ""
	}
	if err := writeNote(conn, hello); err != nil {
		return err
	}
	welcome, err := readNote(conn, noteWelcome)
	if err == nil {
		err = checkGreeting(welcome)
	}
	if err != nil {
		return err
	}
	a.via = chooseRoute(hello, welcome)
	ready := note{Type: noteReady}
	if err = p.join(a.via, welcome, &ready); err != nil {
		if welcome.Reason != "" {
			err = fmt.Errorf("%w; the server has no shared memory left: %.*q", err, maxReason, welcome.Reason)
		}
		return err
	}
	if err = p.connect(welcome); err != nil {
		return hearOut(conn, err)
	}
	if err = writeNote(conn, ready); err != nil {
		return err
	}
	if err = p.awaitWireUp(ctx); err != nil {
		return hearOut(conn, err)
	}
	if _, err = readNote(conn, noteAccepted); err != nil {
		return err
	}
	return p.becomeConnected()
}

// hearOut follows a failure to reach the server's worker. The socket tells better
// why, if the server has refused us or is going.
func hearOut(conn net.Conn, own error) error {
	_ = conn.SetReadDeadline(time.Now().Add(hearTime)) // the read finds a broken socket
	_, err := readNote(conn, noteAccepted)
	if err == nil {
		_, err = readNote(conn, noteGoodbye, noteShutdown)
	}
	switch {
	case err == nil:
		return fmt.Errorf("link: the server is closing: %w", io.EOF)
	case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed):
		return own
	}
	return err
}

func (p *Peer) serverSteps(ctx context.Context, conn net.Conn) error {
	_ = conn.SetReadDeadline(time.Now().Add(helloTime)) // the read finds a broken socket
	hello, err := readNote(conn, noteHello)
	if err != nil {
		return err
	}
	_ = conn.SetReadDeadline(time.Time{})
	if err = p.identify(conn, hello.Name); err != nil {
		return err
	}
	if err = checkGreeting(hello); err != nil {
		return err
	}
	if err = p.node.beginJoining(ctx); err != nil {
		return err
	}
	defer p.node.endJoining()
	if err = p.welcome(conn, hello); err != nil {
		return err
	}
	ready, err := readNote(conn, noteReady)
	if err != nil {
		return err
	}
	if err = p.connect(ready); err != nil {
		return err
	}
	if err = p.awaitWireUp(ctx); err != nil {
		return err
	}
	// The peer is Connected before the client hears so, and says no goodbye before it.
	p.noteMu.Lock()
	defer p.noteMu.Unlock()
	if err = p.becomeConnected(); err != nil {
		return err
	}
	p.enterBacklog()
	return writeNote(conn, note{Type: noteAccepted})
}

// welcome offers the network if no lane over shared memory can be made.
func (p *Peer) welcome(conn net.Conn, hello note) error {
	welcome := p.node.greeting(noteWelcome)
	hello.Address = nil // which tells a server's lanes from a client's
	via := chooseRoute(hello, welcome)
	err := p.join(via, hello, &welcome)
	if err != nil && via == viaMemory && p.node.routes.hasNetwork {
		welcome.Host, welcome.Reason = "", err.Error()
		err = p.join(chooseRoute(hello, welcome), hello, &welcome)
	}
	if err != nil {
		return err
	}
	return writeNote(conn, welcome)
}

func (n *Node) greeting(t noteType) note {
	return note{
		Type: t, Name: n.cfg.Name, UCX: ucp.Version(), MaxSize: n.cfg.MaxSize,
		Host: n.routes.host, FastTCP: n.routes.offerFast, Calls: true, Regions: true,
	}
}

// release is a version without its patch number.
func release(version string) string { return version[:max(strings.LastIndex(version, "."), 0)] }

func checkGreeting(theirs note) error {
	switch {
	case len(theirs.Name) > maxName || theirs.MaxSize <= 0 || theirs.MaxSize > maxMaxSize:
		return violation("a name or a size out of range")
	case release(theirs.UCX) != release(ucp.Version()):
		return fmt.Errorf("link: UCX %.20q and UCX %s may not understand each other: use one version at both ends",
			theirs.UCX, ucp.Version())
	}
	return nil
}
