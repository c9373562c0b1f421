// Package socket is the carrier that needs no UCX: frames and chunks follow each other on
// the socket of the handshake, under its TLS if it has any. The peer is not trusted.
//
// A Conn has the bytes that are to go (outbox.go), and takes apart those that have come
// (reader.go). A driver moves them: by polling, for the kinds of socket that it knows
// (polled_linux.go), and else by blocking on goroutines of its own (blocking.go).
package socket

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// driver moves a connection's bytes. Its methods need the lock, unless they say otherwise.
type driver interface {
	start() error
	// hold reports whether the driver will write the latest frame soon by itself, with more.
	hold(h wire.Header, size int) bool
	// write sends the outbox, now or as soon as the socket takes it. It never blocks.
	write()
	// written reports that the socket has taken all that has left the outbox.
	written() bool
	// settle reads what has arrived, if that needs no wait.
	settle()
	wait(ctx context.Context, list *wait.List) error
	// turn is the group's, and runs without the lock.
	turn(members int)
	// control gives f the socket's descriptor, if it has one.
	control(f func(fd int))
	stop()
	// close runs without the lock, and makes one short attempt to write last.
	close(last [][]byte)
}

// Conn is a carrier.Carrier.
type Conn struct {
	network    *Network
	transports []string
	driver     driver

	// mu guards the rest, and the driver.
	mu       wait.Mutex
	member   wait.Member
	sleepers wait.Sleepers
	blocks   carrier.Blocks
	sink     carrier.Sink
	in       reader
	out      outbox
	last     outbox // what Stop has left for Close to write
	burst    carrier.Burst
	guard    guard

	started, stopped bool
	cutShort         bool  // bytes were dropped unwritten, so nothing can follow them
	broken           error // why nothing more is written, until the sink has been told

	saidDone, heardDone bool
	over                bool // the socket has ended, after both of those
	finished            wait.List
}

var _ carrier.Carrier = (*Conn)(nil)

// Open takes the socket over, unless it fails. The connection begins by writing first.
func (n *Network) Open(socket net.Conn, first []byte) (_ *Conn, err error) {
	c := n.newConn()
	c.transports = transportsOf(socket)
	if c.driver, err = n.driverFor(c, socket); err != nil {
		return nil, fmt.Errorf("link: take the socket over: %w", err)
	}
	c.member.Turn = c.driver.turn
	c.out.add(first)
	return c, nil
}

func (n *Network) newConn() *Conn {
	c := &Conn{network: n}
	c.blocks = carrier.Blocks{Mutex: &c.mu, Pool: n.Buffers}
	c.out.pool = n.Buffers
	return c
}

func transportsOf(socket net.Conn) []string {
	names := []string{"conn"}
	if local := socket.LocalAddr(); local != nil {
		names[0] = local.Network()
	}
	if _, secure := socket.(*tls.Conn); secure {
		names = append(names, "tls")
	}
	return names
}

// Mutex is the connection's own.
func (c *Conn) Mutex() *wait.Mutex { return &c.mu }

// Member is the connection's own.
func (c *Conn) Member() *wait.Member { return &c.member }

// Transports has the socket's network, such as "tcp" or "unix", and then any "tls".
func (c *Conn) Transports() []string { return slices.Clone(c.transports) }

// NewBlock takes its memory from the node's pool.
func (c *Conn) NewBlock(size int) (*carrier.Block, error) { return c.blocks.New(size) }

// Start also writes what has been posted.
func (c *Conn) Start(sink carrier.Sink) {
	c.sink, c.started = sink, true
	if err := c.driver.start(); err != nil {
		c.fail(fmt.Errorf("link: watch the socket: %w", err))
	}
	c.send()
}

// Wait polls only a socket of a kind that allows it.
func (c *Conn) Wait(ctx context.Context, list *wait.List) error { return c.driver.wait(ctx, list) }

// Finish leaves nothing unread in either socket, so closing them resets neither.
func (c *Conn) Finish(ctx context.Context) (err error) {
	c.Post(wire.Done.With(0), nil)
	c.saidDone = true
	for err == nil && !c.stopped && !c.isFinished() {
		err = c.Wait(ctx, &c.finished)
	}
	return err
}

func (c *Conn) isFinished() bool {
	return c.over || c.heardDone && c.out.size() == 0 && c.driver.written()
}

// ended takes the error of a read.
func (c *Conn) ended(err error) {
	if c.saidDone && c.heardDone {
		c.over = true
		c.finished.WakeAll()
		return
	}
	if c.in.inMidFrame() {
		err = fmt.Errorf("%w, in the middle of a frame", err)
	}
	c.fail(carrier.SocketError(err))
}

func (c *Conn) fail(cause error) {
	if !c.stopped {
		c.sink.Fail(cause)
	}
}

// failSoon is fail for a caller that may be the sink. Meanwhile the socket may bring a better cause.
func (c *Conn) failSoon(cause error) {
	if c.broken != nil {
		return
	}
	c.broken = cause
	time.AfterFunc(carrier.GraceTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.failAfterReading()
	})
}

// failAfterReading first delivers what a peer sent before it went. One that is still
// there could keep that going.
func (c *Conn) failAfterReading() {
	if errors.Is(c.broken, ucp.ErrPeerGone) {
		c.driver.settle()
	}
	c.fail(c.broken)
}

// Stop gives back the program's memory, and all its own but the frames that are yet to be
// written. Their senders have returned, so Close gives them a last chance. It cannot before
// Start, after a gap in the bytes, or if they are mixed with a chunk in the program's memory.
func (c *Conn) Stop() {
	c.stopped = true
	c.finished.WakeAll()
	c.guard.timer.Stop()
	if !c.started || c.cutShort || c.out.holdsAny() {
		c.dropUnsent()
	}
	c.last, c.out = c.out, outbox{pool: c.out.pool}
	c.in.drop()
	c.driver.stop()
	c.network.Group.Exit(&c.member)
}

// Close can tell the peer of a failure only between two frames.
func (c *Conn) Close(failure error) {
	c.mu.Lock()
	if failure != nil && !c.cutShort && !c.saidDone {
		text := wire.CutText(failure.Error(), wire.MaxText)
		copy(c.last.frame(wire.Abort.With(0), len(text)), text)
	}
	c.mu.Unlock()
	c.driver.close(c.last.front(nil, c.last.size()))
	c.last.advance(c.last.size())
}
