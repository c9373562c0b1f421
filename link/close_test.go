package link_test

import (
	"context"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// HangUp closes all the node's peers.
func (r *remote) HangUp(bool, *bool) error {
	for _, p := range r.node.Load().Peers() {
		if err := p.Close(); err != nil {
			return err
		}
	}
	return nil
}

func TestErrAgreesWithAFailedCall(t *testing.T) {
	t.Parallel()
	testlink.Each(t, func(t *testing.T, transport string) {
		server, addr := echoServer(t, Setup{Transport: transport})
		node := newNode(t, transport, link.Config{})
		for round := range tp.Rounds(400) {
			p := dial(t, node, addr)
			closed := server.start("HangUp")
			_, err := Job{N: -1, Sizes: []int{8}, Calls: round%2 == 0}.run(tp.Context(t), p, nil)
			require.ErrorIs(t, err, io.EOF)
			require.Equal(t, io.EOF, p.Err())
			require.NoError(t, tp.Await(t, closed))
		}
	})
}

func (r *remote) hasPeer(atLeast link.State) bool {
	return slices.ContainsFunc(r.node.Load().Peers(), func(p *link.Peer) bool { return p.State() >= atLeast })
}

// Flicker closes the node while a client connects, and opens another on its port.
func (r *remote) Flicker(s Setup, _ *bool) error {
	for turn := time.Duration(0); ; turn++ {
		if err := r.Open(s, nil); err != nil {
			return err
		}
		if err := r.Listen(s.Name, new(string)); err != nil {
			return err
		}
		// Each third one lets a client in, so that the client's pauses stay short.
		for wanted := []link.State{link.Handshaking, link.Handshaking, link.Connected}[turn%3]; !r.hasPeer(wanted); {
			time.Sleep(100 * time.Microsecond)
		}
		time.Sleep(tp.Slowed(turn % 20 * 500 * time.Microsecond))
		_ = r.node.Load().Close() // its clients may be closing too
	}
}

func TestDialOutlastsAServerThatIsGoing(t *testing.T) {
	t.Parallel()
	tp.NeedsFixes(t)
	testlink.Each(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		addr := tp.ClosedAddress(t)
		server := child{tp.Spawn(t, "node")}
		flickers := tp.Go(server.Process, "Flicker", Setup{Name: addr, Transport: transport}, new(bool))
		node := newNode(t, transport, link.Config{})
		for range tp.Rounds(300) {
			_ = dial(t, node, addr).Close()
		}
		require.Empty(t, flickers)
	})
}

// slowListener ends its Accept well before its Close is over, as any may on a busy machine.
type slowListener struct {
	net.Listener
	closed atomic.Bool
}

func (l *slowListener) Close() error {
	err := l.Listener.Close()
	if err == nil {
		time.Sleep(50 * time.Millisecond)
		l.closed.Store(true)
	}
	return err
}

func TestPortIsFreeWhenCloseReturns(t *testing.T) {
	t.Parallel()
	r := newRig(t, "tcp", link.Config{})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	slow := &slowListener{Listener: l}
	addr := r.serve(slow, err)
	require.NoError(t, dial(t, newNode(t, "tcp", link.Config{}), addr).Close())
	require.NoError(t, r.node.Close())
	require.True(t, slow.closed.Load())
}

func TestCloseWithHundredsOfPeersIsQuick(t *testing.T) {
	t.Parallel()
	const linger = 2 * time.Second
	r := newRig(t, testlink.Transports()[0], link.Config{Linger: tp.Promised(linger)})
	c := startChild(t, Setup{Transport: r.transport})
	for range tp.Rounds(500) {
		r.succeeds(c.dial(r.addr))
	}
	start := time.Now()
	require.NoError(t, r.node.Close())
	t.Logf("%d peers in %v", tp.Rounds(500), time.Since(start))
	require.Less(t, time.Since(start), linger+tp.Promised(tp.Slack))
}

func TestZeroNodeSaysSo(t *testing.T) {
	t.Parallel()
	var n link.Node
	ctx := tp.Context(t)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	for _, err := range []error{
		n.Close(), n.Shutdown(ctx), n.Serve(l), second(n.Dial(ctx, "127.0.0.1:1")), second(n.Recv(ctx)), second(n.Accept(ctx)),
		n.Handle(ctx, 1, func(context.Context, link.Message) error { return nil }),
	} {
		require.ErrorContains(t, err, "link.New")
	}
	require.Empty(t, n.Peers())
	require.Zero(t, n.Stats())
}
