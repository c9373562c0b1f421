package grpclink_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/link"

	"github.com/ucxrx/ucxrx/grpclink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

var (
	handled atomic.Int64

	counted = unaryMethod("Counted", func(_ context.Context, in *blob) (*blob, error) { handled.Add(1); return in, nil })
)

func (*remote) Handled(_ bool, n *int64) error { *n = handled.Load(); return nil }

func TestRestartsFailNoCallAndRepeatNone(t *testing.T) {
	t.Parallel()
	tp.NeedsFixes(t)
	tp.EachTransport(t, func(t *testing.T, transport string) {
		srv := startServer(t, Setup{Transport: transport, Network: "unix", Address: socketPath(t)})
		conn := srv.dial(t, grpclink.ClientConfig{CallOptions: []grpc.CallOption{grpc.WaitForReady(true)}})
		var made atomic.Int64
		var stop atomic.Bool
		var results []<-chan error
		for _, size := range []int{8, 8, 8, 8, 5 * kib, 100 * kib} {
			results = append(results, later(func() (err error) {
				for !stop.Load() && err == nil {
					ctx, cancel := context.WithTimeout(context.Background(), tp.Patience)
					err = errors.Join(failures(ctx, conn, counted, sized(size))...)
					cancel()
					made.Add(2)
				}
				return err
			}))
		}
		defer stop.Store(true)
		awaitProgress := func() {
			tp.Eventually(t, tp.Patience, "the server has calls", func() bool { return tp.Call[int64](srv.Process, "Handled", true) > 50 })
		}
		var ran int64
		for range tp.Scaled(3, 50) {
			awaitProgress()
			require.NoError(t, tp.Await(t, srv.start("GracefulStop")))
			ran += tp.Call[int64](srv.Process, "Handled", true)
			srv.Reap()
			srv = startServer(t, srv.Setup)
		}
		awaitProgress()
		stop.Store(true)
		for _, result := range results {
			require.NoError(t, tp.Await(t, result))
		}
		require.Equal(t, made.Load(), ran+tp.Call[int64](srv.Process, "Handled", true))
	})
}

// bareServer has the port of a grpclink server, and its node. Nothing takes the node's calls unless the test does.
type bareServer struct {
	credentials.TransportCredentials
	grpc *grpc.Server
	node *link.Node
}

func startBareServer(t *testing.T, s Setup) bareServer {
	bare := bareServer{TransportCredentials: insecure.NewCredentials(), node: newNode(t, s.Transport)}
	bare.grpc = grpc.NewServer(grpc.Creds(bare))
	bare.grpc.RegisterService(&script, nil)
	t.Cleanup(bare.grpc.Stop)
	l, err := net.Listen(s.Network, s.Address)
	require.NoError(t, err)
	go func() { _ = bare.grpc.Serve(l) }()
	return bare
}

func (s bareServer) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, isNode, err := link.Sniff(socket)
	if !isNode {
		return conn, nil, err
	}
	_, _ = s.node.ServeConn(conn, func(string) (any, error) { return nil, nil })
	return nil, nil, credentials.ErrConnDispatched
}

// unimplemented is a reply that a client takes for a grpclink server's.
const unimplemented = "\x06\x00\x00\x00" + "\x0c\x00\x00\x00\x00\x00"

// refuser gives a client whose streams will wait for no handler, and a way to have them refused by a server that then goes.
func refuser(t *testing.T, s Setup, options ...grpc.CallOption) (_ anyConn, refuse func()) {
	bare, ctx := startBareServer(t, s), tp.Context(t)
	conn := s.dial(t, grpclink.ClientConfig{CallOptions: options})
	answering, stop := context.WithCancel(ctx)
	answered := later(func() error {
		return bare.node.Handle(answering, 1, func(ctx context.Context, m link.Message) error {
			return m.Reply(ctx, []byte(unimplemented))
		})
	})
	awaitPath(t, conn, s.path())
	stop()
	require.ErrorIs(t, tp.Await(t, answered), context.Canceled)
	return conn, func() {
		bare.grpc.GracefulStop()
		require.NoError(t, bare.node.Shutdown(ctx))
	}
}

func TestStreamsBeginAtOnceAndAgainAtTheNextServer(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		setup := Setup{Transport: transport, Network: "unix", Address: socketPath(t)}
		conn, refuse := refuser(t, setup, grpc.WaitForReady(true))
		p := &probe{T: t, ctx: tp.Context(t), conn: conn}
		finished := make(chan error, 10)
		onFinish := grpc.OnFinish(func(err error) { finished <- err })

		const size = 5 * kib
		var results []<-chan error
		for _, early := range []int{0, 1, 50} {
			s, sent := p.open(bothWays, echoStream, onFinish), 0
			reused := new(blob)
			sendUpTo := func(n int) (err error) {
				for ; sent < n && err == nil; sent++ {
					reused.Value = numbered(sent, size).GetValue()
					err = s.Send(reused)
				}
				return err
			}
			require.NoError(t, sendUpTo(early))
			results = append(results,
				later(func() error { return errors.Join(sendUpTo(floodLength(size)), s.CloseSend()) }),
				later(func() error { return checkFlood(s.Recv, size) }))
		}
		closed, open, one := p.open(upward, sink), p.open(upward, sink), p.open(downward, report, grpc.ForceCodec(rawCodec{}))
		p.send(closed, "a", "b")
		p.send(open, "c")
		p.send(one, "d")
		require.NoError(t, closed.CloseSend())

		refuse()
		setup.Transport = grpcGo
		startServer(t, setup)
		for _, result := range results {
			require.NoError(t, tp.Await(t, result))
		}
		for range 3 {
			require.NoError(t, tp.Await(t, finished))
		}
		require.NoError(t, open.CloseSend())
		require.NoError(t, second(one.Header()))
		for _, s := range []clientStream{closed, open, one} {
			p.drain(s)
			<-s.Context().Done()
		}
		require.Subset(t, p.lines, []string{
			"recv: OK [2]", "recv: OK [1]", "recv: OK [d]",
			`header map["content-type":["application/grpc+raw"] "h":["1"]], nil false`, `trailer map["t":["1"]]`,
		})
		require.Empty(t, finished, "each finishes once")
	})
}

func TestRefusedStreamWithNoNextServer(t *testing.T) {
	t.Parallel()
	conn, refuse := refuser(t, Setup{Transport: tp.Transports()[0], Network: "unix", Address: socketPath(t)})
	p := &probe{T: t, ctx: tp.Context(t), conn: conn}
	s := p.open(bothWays, echoStream)
	p.send(s, "a")
	refuse()
	require.Equal(t, codes.Unavailable, status.Code(second(s.Recv())))
	require.ErrorIs(t, s.Send(text("b")), io.EOF)
	require.NoError(t, s.CloseSend())
	p.noteEnd(s)
	require.Equal(t, []string{"header map[], nil true", "trailer map[]"}, p.lines)
	require.Error(t, s.Context().Err())
}

// Behind a balancing TCP proxy, the two paths may lead to different servers.
func TestHTTP2GoesOnWhenOnlyTheFastPathsServerStopsAndDies(t *testing.T) {
	t.Parallel()
	ctx, stock, node, l := tp.Context(t), startServer(t, Setup{Transport: grpcGo}), newNode(t, "tcp"), listen(t)
	go func() { _ = node.Serve(l) }()
	taken, cables := make(chan bool, 1), make(chan net.Conn, 10)
	go func() {
		_ = node.Handle(ctx, 2, func(ctx context.Context, m link.Message) error {
			if m.Stream() != nil {
				taken <- true
				<-ctx.Done()
			}
			return m.Reply(ctx, []byte(unimplemented))
		})
	}()
	proxy := serveSockets(t, func(socket net.Conn) {
		if conn, isNode, err := link.Sniff(socket); isNode {
			cables <- conn
			relay(conn, l.Addr().String())
		} else if err == nil {
			relay(conn, stock.Address)
		}
	})
	conn := Setup{Transport: "tcp"}.dialTarget(t, proxy, grpclink.ClientConfig{})
	awaitPath(t, conn, grpclink.Socket)
	s, err := openStream(ctx, conn, bothWays, echoStream)
	require.NoError(t, err)
	tp.Await(t, taken)

	go func() { _ = node.Shutdown(ctx) }()
	awaitPath(t, conn, grpclink.HTTP2)
	for len(cables) > 0 {
		_ = (<-cables).Close() // that of a try which has failed is closed already
	}
	require.Equal(t, codes.Unavailable, status.Code(second(s.Recv())))
	require.NoError(t, errors.Join(failures(ctx, conn, echo, text(""))...))
}
