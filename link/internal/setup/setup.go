// Package setup is the handshake. It turns a socket into a connection that two nodes have agreed on.
package setup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/carrier/ucx"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	// helloTime is for a client to say anything.
	helloTime = 3 * time.Second
	// Time is for the whole handshake.
	Time = 15 * time.Second
)

// keepAlive finds a cut cable or a crashed host in about 7 s.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 5}

// Local is this node's part in its handshakes.
type Local struct {
	Name    string
	MaxSize int
	UCX     *ucx.Network
}

// Agreed is a connection, and what the peer has said of itself. Its carrier owns the socket.
type Agreed struct {
	Name    string
	MaxSize int
	Carrier carrier.Carrier
}

// handshake is one side's state.
type handshake struct {
	*Local
	socket net.Conn
	theirs wire.Note // their greeting
	via    ucx.Route
	conn   *ucx.Conn // once it has a lane
}

// run does one side's steps. If they fail, it tells the other side why and closes the socket.
func (h *handshake) run(ctx context.Context, steps func(context.Context) error) (Agreed, error) {
	raw := carrier.SocketOf(h.socket)
	if tcp, ok := raw.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // the handshake finds a broken socket
	}
	ctx, cancel := context.WithTimeout(ctx, Time)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	err := steps(ctx)
	if !keep() && !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("link: handshake: %w", ctx.Err())
	}
	if err == nil {
		return Agreed{Name: h.theirs.Name, MaxSize: h.theirs.MaxSize, Carrier: h.conn}, nil
	}
	refusal := err
	if errors.Is(err, wire.ErrRefused) || ctx.Err() != nil { // the clients of a node that is closing should try again
		refusal = nil
	}
	if h.conn == nil {
		carrier.HangUp(h.socket, refusal)
	} else {
		Abandon(h.conn, refusal)
	}
	return Agreed{}, err
}

// Abandon frees a carrier that has not been started.
func Abandon(c carrier.Carrier, failure error) {
	c.Mutex().Lock()
	c.Stop()
	c.Mutex().Unlock()
	c.Close(failure)
}

func (l *Local) greeting(t wire.NoteType) wire.Note {
	return wire.Note{Type: t, Name: l.Name, UCX: ucp.Version(), MaxSize: l.MaxSize, Host: l.UCX.Host}
}

// join takes a lane on the route that both greetings allow, and puts its address in answer.
func (h *handshake) join(ours wire.Note, server []byte, answer *wire.Note) (err error) {
	h.via = ucx.ViaNetwork
	if ours.Host != "" && ours.Host == h.theirs.Host {
		h.via = ucx.ViaMemory
	}
	if h.conn, err = h.UCX.Join(h.via, server, h.socket); err == nil {
		answer.Number, answer.Address = h.conn.Address()
	}
	return err
}

func (h *handshake) checkGreeting() error {
	if err := h.theirs.CheckGreeting(); err != nil {
		return err
	}
	if release(h.theirs.UCX) != release(ucp.Version()) {
		return fmt.Errorf("link: UCX %.20q and UCX %s may not understand each other: use one version at both ends",
			h.theirs.UCX, ucp.Version())
	}
	return nil
}

// release is a version without its patch number.
func release(version string) string { return version[:max(strings.LastIndex(version, "."), 0)] }
