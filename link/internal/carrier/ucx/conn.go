//go:build linux && cgo && !ucxrx_noucx

package ucx

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/line"
	native "github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Conn is a carrier.Carrier, after Connect, AwaitWireUp and Adopt.
type Conn struct {
	lane     *lane
	socket   net.Conn // nil until Adopt
	number   uint32   // in the messages that the peer sends
	watchers sync.WaitGroup
	closing  chan struct{}

	// The lane's lock guards the rest.
	ep               *engine.Endpoint
	sink             carrier.Sink
	started, stopped bool
	broken           error // the first failure, if it came before Start or outside a poll

	nextIn   uint32             // the place of the next message to deliver
	early    map[uint32]arrival // those that have overtaken another, by place
	arriving int                // the memory of the slots that are posted for its packs
	expected []*expectation     // by chunk id

	peerNumber, nextOut uint32
	pack                []byte // the frames that are held back, in a buffer from the pool
	pooled              bool
	burst               burst
	spans               [][]byte // room for those of one large frame
	idle                *sending // for the next send
	pending             []*sending
	spares              line.Spares[sending]
	backlog             int
	pollDue             bool

	saidDone, heardDone bool
	finished            wait.List
}

var _ carrier.Carrier = (*Conn)(nil)

// Join gives a connection its lane. It takes the server's address, or nil in the server.
// The caller must Stop and Close it.
func (n *Network) Join(via wire.Route, server []byte) (*Conn, error) {
	l, number, err := n.enterLane(via, server)
	if err != nil {
		return nil, err
	}
	c := &Conn{lane: l, number: number, closing: make(chan struct{})}
	c.Mutex().Lock()
	defer c.Mutex().Unlock()
	l.conns[number] = c
	return c, nil
}

// Address is what the peer passes to Connect.
func (c *Conn) Address() (number uint32, worker []byte) { return c.number, c.lane.worker.Address() }

// Connect does not wait for the peer.
func (c *Conn) Connect(number uint32, worker []byte) error {
	if number == 0 || number > maxNumber {
		return wire.Violation("a connection's number out of range")
	}
	// The goodbye confirms delivery, so the endpoint need not linger.
	ep, err := c.lane.worker.Connect(worker, engine.EndpointConfig{DetectFailure: true, Linger: -1})
	if err != nil {
		return err
	}
	c.Mutex().Lock()
	defer c.Mutex().Unlock()
	c.ep, c.peerNumber, c.idle = ep, number, c.newSending()
	return c.newPack()
}

// AwaitWireUp makes sure that a connection has all the room that it needs.
func (c *Conn) AwaitWireUp(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := c.ep.AwaitAnswer(ctx); err != nil {
		return fmt.Errorf("link: the socket works, but UCX has no answer within %v: check the fabric and Config.UCX.Devices: %w", limit, err)
	}
	return nil
}

// Adopt hands it the socket, once both sides have agreed on this route.
func (c *Conn) Adopt(socket net.Conn) { c.socket = socket }

// Mutex is the lane's.
func (c *Conn) Mutex() *wait.Mutex { return c.lane.worker.Mutex() }

// Member is the lane's.
func (c *Conn) Member() *wait.Member { return c.lane.worker.Member() }

// Transports are UCX's names.
func (c *Conn) Transports() []string { return c.ep.Transports() }

// NewBlock takes its memory from the node's pool.
func (c *Conn) NewBlock(size int) (*carrier.Block, error) { return c.lane.slots.blocks.New(size) }

// Start also begins to watch for the peer's end.
func (c *Conn) Start(sink carrier.Sink) {
	c.sink, c.started = sink, true
	c.watchers.Add(2)
	go c.watchSocket()
	go c.watchEndpoint()
	if c.broken != nil {
		c.fail(c.broken)
	}
	c.deliverEarly()
}

// Wait sends the pack first, since the caller may be waiting for the answer to it.
func (c *Conn) Wait(ctx context.Context, list *wait.List) error {
	c.sendHeld()
	return c.lane.worker.Await(ctx, list, native.First)
}

// Finish goes over the socket, where the peer's answer cannot be lost to its closing.
func (c *Conn) Finish(ctx context.Context) error {
	c.saidDone = true
	c.sendHeld()
	c.Mutex().Unlock()
	err := wire.WriteNote(c.socket, wire.Note{Type: wire.NoteDone}) // never blocks: the socket has carried almost nothing
	c.Mutex().Lock()
	err = carrier.SocketError(err)
	for err == nil && !c.heardDone && !c.stopped {
		err = c.Wait(ctx, &c.finished)
	}
	return err
}

func (c *Conn) fail(cause error) {
	switch {
	case c.stopped:
	case c.started:
		c.sink.Fail(cause)
	case c.broken == nil:
		c.broken = cause
	}
}

// failSoon is fail for a caller that may be the sink.
func (c *Conn) failSoon(cause error) {
	if c.broken != nil || c.stopped {
		return
	}
	c.broken = cause
	c.watchers.Add(1)
	go func() {
		defer c.watchers.Done()
		c.failUnlessExplained(cause)
	}()
}

func (c *Conn) watchEndpoint() {
	defer c.watchers.Done()
	<-c.ep.Done()
	c.failUnlessExplained(c.ep.Err())
}

// failUnlessExplained first gives the socket time to bring the cause of UCX's failure.
func (c *Conn) failUnlessExplained(cause error) {
	select {
	case <-c.closing:
	case <-time.After(carrier.GraceTime):
	}
	c.Mutex().Lock()
	defer c.Mutex().Unlock()
	if !c.saidDone { // from then on, only the socket tells a death from the end
		c.fail(cause)
	}
}

func (c *Conn) watchSocket() {
	defer c.watchers.Done()
	_, err := wire.ReadNote(c.socket, wire.NoteDone)
	c.Mutex().Lock()
	defer c.Mutex().Unlock()
	if err == nil {
		c.heardDone = true
		c.finished.WakeAll()
	} else if !c.stopped {
		c.lane.slots.queue.Settle() // what the peer sent before it went is still good
		c.fail(carrier.SocketError(err))
	}
}

// Stop leaves the sends that are pending to Close.
func (c *Conn) Stop() {
	l := c.lane
	c.stopped = true
	c.finished.WakeAll()
	delete(l.conns, c.number)
	l.recent = nil
	l.wear.Add(int64(c.arriving))
	l.alarm.forget(c)
	for _, a := range c.early {
		a.drop()
	}
	c.early = nil
	c.dropExpected()
	if c.pooled {
		l.network.buffers.Put(c.pack[:cap(c.pack)])
	}
	c.pack = nil
}

// Close closes the socket before the lane, so that the peer hears the cause before it sees the effect.
func (c *Conn) Close(failure error) {
	if c.socket != nil {
		carrier.HangUp(c.socket, failure)
	}
	close(c.closing)
	if c.ep != nil {
		_ = c.ep.Close() // the cause has said what was lost
	}
	c.watchers.Wait()
	c.lane.leave()
}
