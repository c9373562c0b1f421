// Package setup is the handshake. It turns a socket into a connection that two nodes have
// agreed on, by trying the routes that both have, best first.
//
// The two sides take turns, so it works on a net.Conn that has no buffer.
package setup

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

const (
	// helloTime is for a client to say anything.
	helloTime = 3 * time.Second
	// Time is for the whole handshake.
	Time = 15 * time.Second
)

// keepAlive finds a cut cable or a crashed host in about 7 s, while nothing is in flight.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 5}

// Agreed is a connection, and what the peer has said of itself. Its carrier owns the socket.
type Agreed struct {
	Name    string
	MaxSize int
	Route   wire.Route
	Carrier carrier.Carrier
	// Why says what stood in the way of each better route. Failures has those that both sides had offered.
	Why      string
	Failures error

	unconfirmed net.Conn // a server's socket, beside a UCX route
}

// handshake is one side's state.
type handshake struct {
	*Local
	socket       net.Conn
	ours, theirs wire.Note // the greetings
	choice
	carrier carrier.Carrier // once it has the socket
	framed  bool            // the peer no longer reads notes
}

// run does one side's steps. If they fail, it tells the other side why and closes the socket.
func (h *handshake) run(ctx context.Context, steps func(context.Context) error) (Agreed, error) {
	socket := h.socket
	if tcp, ok := carrier.SocketOf(socket).(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // the handshake finds a broken socket
	}
	ctx, cancel := context.WithTimeout(ctx, Time)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { carrier.Close(socket) })
	err := steps(ctx)
	if !keep() && !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("link: handshake: %w", ctx.Err())
	}
	if err == nil {
		return Agreed{
			Name: h.theirs.Name, MaxSize: h.theirs.MaxSize, Route: h.left[0], Carrier: h.carrier,
			Why: h.why(), Failures: errors.Join(h.failures...),
		}, nil
	}
	refusal := err
	if errors.Is(err, wire.ErrRefused) || ctx.Err() != nil || h.framed { // the clients of a node that is closing should try again
		refusal = nil
	}
	if h.carrier == nil {
		carrier.HangUp(h.socket, refusal)
	} else {
		Abandon(h.carrier, refusal)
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

// takeSocket makes the socket the carrier, which begins by writing first.
func (h *handshake) takeSocket(first []byte) error {
	c, err := h.sockets.Open(h.socket, first)
	if err == nil {
		h.carrier = c
	}
	return err
}
