//go:build linux && cgo && !ucxrx_noucx

package testpeer

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// This is the traffic of benchmarks. Unlike a Job's, its bytes are neither written nor checked.

// Duplex is a worker in this process and a peer, each with a pool and an endpoint to the other.
type Duplex struct {
	Context  *ucp.Context
	Worker   *ucp.Worker
	Endpoint *ucp.Endpoint
	Pool     *rxpool.Pool
	Peer     *Peer
}

// NewDuplex sets both ends up alike. Nothing receives from the peer's pool yet.
func NewDuplex(t testing.TB, setup Setup, pool rxpool.Config, wrapper ...string) (d Duplex) {
	t.Helper()
	d.Context, d.Worker = Open(t, setup.UCX, setup.Worker)
	d.Peer = Start(t, setup, wrapper...)
	d.Peer.Connect(Target{Address: d.Worker.Address()})
	d.Peer.StartPool(pool)
	var err error
	d.Endpoint, err = d.Worker.Connect(d.Peer.Address, ucp.EndpointConfig{})
	require.NoError(t, err)
	d.Pool, err = rxpool.New(d.Worker, pool)
	require.NoError(t, err)
	return d
}

// Take receives a message and releases it.
func (d Duplex) Take(ctx context.Context) error {
	m, err := d.Pool.Recv(ctx)
	m.Release()
	return err
}

// RoundTrips each send a slice of this size, and take the peer's answer.
func (d Duplex) RoundTrips(size int) Work {
	data := Fill(0, make([]byte, size))
	return Each(func(ctx context.Context) error {
		if err := d.Endpoint.Send(ctx, 0, data); err != nil {
			return err
		}
		return d.Take(ctx)
	})
}

// Answer makes the peer answer each message in its pool with one of this size, from a Buffer.
func (p *Peer) Answer(size int) { Go(p.Process, "Answer", size, new(bool)) }

func (c *child) Answer(size int, _ *bool) error {
	b, err := c.context.Load().NewBuffer(max(size, 1))
	if err != nil {
		return err
	}
	Fill(0, b.Bytes())
	for ctx := context.Background(); ; {
		m, err := c.pool.Load().Recv(ctx)
		if err != nil {
			return err
		}
		sending, err := c.endpoint.Load().StartSend(AnswerTag, b, 0, size)
		m.Release()
		if err := errors.Join(err, sending.Wait(ctx)); err != nil {
			return err
		}
	}
}

// AnswerTag is on a peer's answers, and on the message that ends a Flood's pile.
const AnswerTag ucp.Tag = 1 << 63

// Flood is N messages of 8 B, or so many Piles of N. Each pile ends with an
// empty message of AnswerTag, after which the peer waits for a message in its pool.
type Flood struct{ N, Piles int }

// Flood starts to send one.
func (p *Peer) Flood(f Flood) <-chan error { return Go(p.Process, "Flood", f, new(bool)) }

func (c *child) Flood(f Flood, _ *bool) error {
	ctx, ep, data := context.Background(), c.endpoint.Load(), make([]byte, 8)
	pour := Each(func(ctx context.Context) error { return ep.Send(ctx, 0, data) })
	if f.Piles == 0 {
		return pour(ctx, f.N)
	}
	return Each(func(ctx context.Context) error {
		if err := errors.Join(pour(ctx, f.N), ep.Send(ctx, AnswerTag, nil)); err != nil {
			return err
		}
		return Duplex{Pool: c.pool.Load()}.Take(ctx)
	})(ctx, f.Piles)
}

// EchoSocket gives a connection to the peer, which sends back what it reads. The network is "tcp" or "unix".
func (p *Peer) EchoSocket(network string) net.Conn {
	p.t.Helper()
	conn, err := net.Dial(network, Call[string](p.Process, "EchoSocket", network))
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (c *child) EchoSocket(network string, address *string) error {
	l, err := net.Listen(network, map[string]string{"tcp": "127.0.0.1:0"}[network]) // the kernel names a Unix socket
	if err != nil {
		return err
	}
	*address = l.Addr().String()
	go func() {
		if conn, err := l.Accept(); err == nil { // a failure shows at the other end
			_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) // Read and Write, and not splice
		}
	}()
	return nil
}
