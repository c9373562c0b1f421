package ucp_test

import (
	"context"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func (r *rig) listen(address string) *ucp.Listener {
	r.Helper()
	l, err := r.worker.Listen(address)
	require.NoError(r, err)
	return l
}

func dialer(t *testing.T) *tp.Peer { return tp.Start(t, tp.Setup{UCX: tp.Config("tcp")}) }

func TestAcceptThenListenAgainOnThePort(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.CloseOnExec)
	if tp.RanApart(t) {
		return
	}
	r := newRig(t, "tcp")
	pool, address := r.pool(), tp.ClosedAddress(t)
	for range 3 {
		l := r.listen(address)
		require.Equal(t, address, l.Addr().String())
		require.ErrorIs(t, second(r.worker.Listen(address)), syscall.EADDRINUSE)

		peer := dialer(t)
		dialed := peer.Dial(tp.Target{HostPort: " " + address + "\r\n"})
		ep, err := l.Accept(tp.Context(t), ucp.EndpointConfig{Linger: tp.Patience})
		require.NoError(t, err)
		require.NoError(t, tp.Await(t, dialed))
		require.NoError(t, l.Close())

		peer.StartPool(rxpool.Config{})
		peer.Echo()
		r.send(ep, tp.Msg{Tag: 3, Size: mib})
		m, err := pool.Recv(tp.Context(t))
		require.NoError(t, err)
		require.True(t, len(m.Bytes()) == mib && tp.Intact(3, m.Bytes()))
		m.Release()
		require.Equal(t, []string{"tcp"}, ep.Transports())
		require.NoError(t, ep.Close()) // first, so that this side's socket lingers on the port
		require.ErrorContains(t, tp.Await(t, peer.EndpointError()), "peer is gone")
	}
}

func TestAcceptAndDialEndWithTheirContextOrClose(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.ClosedListener)
	if tp.RanApart(t) {
		return
	}
	r := newRig(t, "tcp")
	l := r.listen(strings.Replace(tp.ClosedAddress(t), "127.0.0.1", "localhost", 1))
	require.ErrorIs(t, second(l.Accept(tp.Within(t, 10*time.Millisecond), ucp.EndpointConfig{})), context.DeadlineExceeded)
	_, other := tp.Open(t, tp.Config("tcp"), ucp.WorkerConfig{})
	dial := func(ctx context.Context, address string) error {
		return second(other.Dial(ctx, address, ucp.EndpointConfig{}))
	}
	require.ErrorIs(t, dial(tp.Within(t, 50*time.Millisecond), l.Addr().String()), context.DeadlineExceeded)
	require.ErrorContains(t, dial(tp.Context(t), "127.0.0.1"), "host:port")
	require.ErrorContains(t, dial(tp.Context(t), "127.0.0.1:99999"), "host:port")

	idle := r.listen("127.0.0.1:0")
	waiting := tp.Blocked(t, func(ctx context.Context) error { return second(idle.Accept(ctx, ucp.EndpointConfig{})) })
	require.NoError(t, r.worker.Close())
	require.ErrorIs(t, tp.Await(t, waiting), ucp.ErrClosed)
	require.NoError(t, l.Close())
	require.ErrorContains(t, dial(tp.Context(t), l.Addr().String()), "check that a UCX listener accepts there")
}

func TestRefusedAndHalfMadeConnectionsLeakNothing(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.ClosedListener)
	if tp.RanApart(t) {
		return
	}
	r, peer := newRig(t, "tcp"), dialer(t)
	// Where there is an RDMA device, a worker's first Dial opens it for good.
	require.Error(t, tp.Await(t, peer.Dial(tp.Target{HostPort: tp.ClosedAddress(t)})))
	sockets := func() int { return len(tp.Descriptors(t, os.Getpid())) }
	before, peerBefore := sockets(), len(tp.Descriptors(t, peer.Pid()))
	for round := range tp.Rounds(100) {
		l := r.listen(tp.ClosedAddress(t))
		to := tp.Target{HostPort: l.Addr().String()}

		to.Endpoint.NoFailureDetection = true
		dialed := peer.Dial(to)
		require.ErrorContains(t, second(l.Accept(tp.Context(t), ucp.EndpointConfig{})), "error mode")
		require.Error(t, tp.Await(t, dialed))

		to.Endpoint = ucp.EndpointConfig{ConnectTimeout: 10 * time.Millisecond} // gives up before Accept
		require.Error(t, tp.Await(t, peer.Dial(to)))
		if ep, err := l.Accept(tp.Within(t, 10*time.Millisecond), ucp.EndpointConfig{}); err == nil {
			tp.Await(t, ep.Done())
		}

		for _, greeting := range []string{"", "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"} {
			stranger, err := net.Dial("tcp", to.HostPort)
			require.NoError(t, err)
			_, err = stranger.Write([]byte(greeting))
			require.NoError(t, err)
			require.NoError(t, stranger.Close())
		}

		to.Endpoint = ucp.EndpointConfig{}
		dialed = peer.Dial(to)
		time.Sleep(time.Duration(round%20) * 100 * time.Microsecond) // before, during or after its request
		require.NoError(t, l.Close())
		require.ErrorContains(t, tp.Await(t, dialed), "check that a UCX listener accepts")
	}
	tp.Eventually(t, tp.Promised(10*time.Second), "both ends have closed their sockets", func() bool {
		return sockets() <= before+1 && len(tp.Descriptors(t, peer.Pid())) <= peerBefore+1 // the keepalive's timer stays
	})
}
