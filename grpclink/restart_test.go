package grpclink_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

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

// The first server has no handler, so these streams have waited for none. It then refuses them.
func TestStreamsBeginAtOnceAndAgainAtTheNextServer(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		path := socketPath(t)
		refuser := newNode(t, transport)
		l, err := net.Listen("unix", path)
		require.NoError(t, err)
		go func() { _ = refuser.Serve(l) }()
		setup := Setup{Transport: transport, Network: "unix", Address: path}
		conn, ctx := setup.dial(t, grpclink.ClientConfig{CallOptions: []grpc.CallOption{grpc.WaitForReady(true)}}), tp.Context(t)

		const size = 5 * kib
		var results []<-chan error
		for _, early := range []int{0, 1, 50} {
			s, err := openStream(ctx, conn, bothWays, echoStream)
			require.NoError(t, err)
			sent := 0
			sendUpTo := func(n int) (err error) {
				for ; sent < n && err == nil; sent++ {
					err = s.Send(numbered(sent, size))
				}
				return err
			}
			require.NoError(t, sendUpTo(early))
			results = append(results,
				later(func() error { return errors.Join(sendUpTo(floodLength(size)), s.CloseSend()) }),
				later(func() error { return checkFlood(s.Recv, size) }))
		}
		require.NoError(t, refuser.Shutdown(ctx))
		startServer(t, setup)
		for _, result := range results {
			require.NoError(t, tp.Await(t, result))
		}
	})
}
