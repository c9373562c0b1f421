package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	// helloTime is for a client to say anything, and handshakeTime for all of it.
	helloTime     = 3 * time.Second
	handshakeTime = 15 * time.Second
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
func (p *Peer) handshake(ctx context.Context, conn net.Conn, isServer bool) error {
	mu := p.lock()
	p.phase = max(p.phase, handshaking)
	mu.Unlock()
	if tcp, ok := socketOf(conn).(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // the handshake finds a broken socket
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = socketOf(conn).Close() })
	steps := p.clientSteps
	if isServer {
		steps = p.serverSteps
	}
	err := steps(conn)
	if err != nil && !errors.Is(err, ErrRefused) {
		_ = writeNote(conn, note{Type: noteRefusal, Reason: err.Error()}) // a courtesy
	}
	if err == nil {
		err = p.accept(conn, isServer)
	}
	if !keep() {
		err = fmt.Errorf("link: handshake: %w", context.Cause(ctx))
	}
	if err != nil {
		_ = socketOf(conn).Close()
		return err
	}
	p.node.spawn(p.readNotes)
	p.node.spawn(p.watchEndpoint)
	return nil
}

// accept makes the peer Connected before the client hears so, and sends its first message.
func (p *Peer) accept(conn net.Conn, isServer bool) error {
	p.noteMu.Lock()
	defer p.noteMu.Unlock()
	mu := p.lock()
	err := p.endError()
	if err == nil {
		p.phase, p.conn = connected, conn
	}
	mu.Unlock()
	if err != nil || !isServer {
		return err
	}
	return writeNote(conn, note{Type: noteAccepted})
}

// endHandshake fails the peer if err is not nil.
func (p *Peer) endHandshake(err error) {
	if err != nil {
		defer p.lock().Unlock()
		p.end(failed, err)
	}
}

func (p *Peer) clientSteps(conn net.Conn) error {
	if err := writeNote(conn, p.node.greeting(noteHello)); err != nil {
		return err
	}
	welcome, err := readNote(conn, noteWelcome)
	if err != nil {
		return err
	}
	ready := note{Type: noteReady}
	if err = p.join(welcome, &ready); err != nil {
		return err
	}
	if err = p.connect(welcome); err != nil {
		return err
	}
	if err = writeNote(conn, ready); err == nil {
		_, err = readNote(conn, noteAccepted)
	}
	return err
}

func (p *Peer) serverSteps(conn net.Conn) error {
	_ = conn.SetReadDeadline(time.Now().Add(helloTime)) // the read finds a broken socket
	hello, err := readNote(conn, noteHello)
	if err != nil {
		return err
	}
	_ = conn.SetReadDeadline(time.Time{})
	if err = p.node.cfg.Accept(conn, hello.Name); err != nil {
		return err
	}
	welcome := p.node.greeting(noteWelcome)
	if err = p.join(hello, &welcome); err != nil {
		return err
	}
	if err = writeNote(conn, welcome); err != nil {
		return err
	}
	ready, err := readNote(conn, noteReady)
	if err != nil {
		return err
	}
	return p.connect(ready)
}

func (n *Node) greeting(t noteType) note {
	return note{
		Type: t, Name: n.cfg.Name, UCX: ucp.Version(), MaxSize: n.cfg.MaxSize,
		Host: n.routes.host, FastTCP: n.routes.offerFast,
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

// join gives the peer a lane, and puts what it needs to send there in answer.
func (p *Peer) join(theirs note, answer *note) error {
	if err := checkGreeting(theirs); err != nil {
		return err
	}
	n := p.node
	l, number, err := n.enterLane(n.routes.choose(theirs))
	if err != nil {
		return err
	}
	defer p.lock().Unlock()
	if p.ended() {
		n.spawn(l.leave)
		return p.cause
	}
	mu := l.worker.Mutex()
	mu.Lock()
	defer mu.Unlock()
	p.guard.Store(mu)
	p.name, p.maxSize, p.lane, p.number = theirs.Name, theirs.MaxSize, l, number
	l.peers[number] = p
	answer.Number, answer.Address = number, l.worker.Address()
	return nil
}

func (p *Peer) connect(theirs note) error {
	if theirs.Number > maxPeer {
		return violation("a peer number out of range")
	}
	ring, err := p.lane.context.NewBuffer(ringSize)
	if err != nil {
		return err
	}
	// The goodbye confirms delivery, so the endpoint need not linger.
	ep, err := p.lane.worker.Connect(theirs.Address, engine.EndpointConfig{DetectFailure: true, Linger: -1, ConnectTimeout: handshakeTime})
	if err != nil {
		return errors.Join(err, ring.Close())
	}
	mu := p.lock()
	if p.ended() {
		mu.Unlock()
		return errors.Join(p.Err(), ep.Close(), ring.Close())
	}
	defer mu.Unlock()
	p.phase, p.cause = wired, nil
	p.ep, p.out.number, p.out.credit = ep, theirs.Number, window
	p.out.ring, p.out.pack = ring, ring.Bytes()[:0:packSize]
	return nil
}
