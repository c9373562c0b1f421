package grpclink_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

const window = link.StreamWindow

func numbered(i, size int) *blob { return wrapperspb.Bytes(tp.Fill(ucp.Tag(i), make([]byte, size))) }

// flood sends two windows and a few messages more, and counts them in sent.
func flood(send func(*blob) error, size int, sent *atomic.Int64) error {
	for i := range floodLength(size) {
		if err := send(numbered(i, size)); err != nil {
			return err
		}
		sent.Add(1)
	}
	return nil
}

func floodLength(size int) int { return 2*window/(size+16) + 4 }

func checkFlood(recv func() (*blob, error), size int) error {
	i := 0
	err := eachReceived(recv, func(m *blob) error {
		if len(m.GetValue()) != size || !tp.Intact(ucp.Tag(i), m.GetValue()) {
			return fmt.Errorf("message %d is wrong", i)
		}
		i++
		return nil
	})
	if err == nil && i != floodLength(size) {
		err = fmt.Errorf("it ends after %d messages", i)
	}
	return err
}

func sizeIn(s serverStream) (int, error) {
	m, err := s.Recv()
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(m.GetValue()))
}

var (
	sentByServer atomic.Int64

	floodDown = streamMethod("FloodDown", bothWays, func(s serverStream) error {
		size, err := sizeIn(s)
		return errors.Join(err, flood(s.Send, size, &sentByServer))
	})
	floodUp = streamMethod("FloodUp", bothWays, func(s serverStream) error {
		size, err := sizeIn(s)
		<-channel("read")
		return errors.Join(err, checkFlood(s.Recv, size))
	})
)

func (*remote) Sent(_ bool, n *int64) error { *n = sentByServer.Load(); return nil }

func TestUnreadStreamHoldsBackOnlyItself(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, 64, 5 * kib, mib} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			t.Parallel()
			tp.EachTransport(t, func(t *testing.T, transport string) {
				srv, conn := connected(t, Setup{Transport: transport})
				p := &probe{T: t, ctx: tp.Context(t), conn: conn}
				down, up := p.open(bothWays, floodDown), p.open(bothWays, floodUp)
				p.send(down, strconv.Itoa(size))
				p.send(up, strconv.Itoa(size))
				var sentUp atomic.Int64
				flooded := later(func() error { return errors.Join(flood(up.Send, size, &sentUp), up.CloseSend()) })
				sent := func() []int64 { return []int64{tp.Call[int64](srv.Process, "Sent", true), sentUp.Load()} }
				least, most := int64(window/(size+24)), int64(window/(size+16)+1)
				tp.Eventually(t, tp.Patience, "both windows fill", func() bool { return min(sent()[0], sent()[1]) >= max(least, 1) })

				for _, others := range []work{unaryCalls(64, 4), unaryCalls(mib, 1), download(100 * kib), upload(100 * kib), pingPong(64)} {
					require.NoError(t, others(p.ctx, conn, 8))
				}
				for _, n := range sent() {
					require.LessOrEqual(t, n, most)
				}

				require.NoError(t, checkFlood(down.Recv, size))
				srv.tell("read")
				require.NoError(t, tp.Await(t, flooded))
				require.ErrorIs(t, second(up.Recv()), io.EOF)
			})
		})
	}
}

func TestUnreadStreamsTakeBoundedMemoryAndGiveItBack(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		if tp.MeasuredApart(t) {
			return
		}
		const streams, size = 25, 200
		srv, conn := connected(t, Setup{Transport: transport})
		require.NoError(t, download(size)(tp.Context(t), conn, 10_000))
		before := tp.Settled(t)
		for round := range int64(4) {
			ctx, cancel := context.WithCancel(tp.Context(t))
			p := &probe{T: t, ctx: ctx, conn: conn}
			finished := make(chan error, streams)
			for range streams {
				p.send(p.open(bothWays, floodDown, grpc.OnFinish(func(err error) { finished <- err })), strconv.Itoa(size))
			}
			tp.Eventually(t, tp.Patience, "the windows fill", func() bool {
				return tp.Call[int64](srv.Process, "Sent", true) >= (round+1)*streams*(window/(size+20))
			})
			require.NoError(t, download(size)(ctx, conn, 1)) // behind all those
			grown := tp.Settled(t) - before
			t.Logf("%d KiB for each stream", grown/streams/kib)
			require.Less(t, grown, 2*streams*window, "round %d", round)
			cancel()
			for range streams {
				require.Equal(t, codes.Canceled, status.Code(tp.Await(t, finished)))
			}
		}
	})
}

// TestManyStreamsKeepTheirOrder mixes sizes, both directions, unary calls and streams that are given up.
func TestManyStreamsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	sizes := []int{0, 1, 64, kib - 5, kib, 4 * kib, 64*kib - 5, 64 * kib, 300 * kib}
	one := func(ctx context.Context, conn anyConn, random *rand.Rand) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		plan := make([]int, random.IntN(60))
		for i := range plan {
			plan[i] = sizes[min(random.IntN(len(sizes)), random.IntN(len(sizes)))]
		}
		s, err := openStream(ctx, conn, bothWays, echoStream)
		if err != nil {
			return err
		}
		sent := later(func() (err error) {
			for i := 0; i < len(plan) && err == nil; i++ {
				err = s.Send(numbered(i, plan[i]))
			}
			return errors.Join(err, s.CloseSend())
		})
		giveUpAt := random.IntN(4 * (len(plan) + 1))
		for i, size := range plan {
			if i == giveUpAt {
				cancel()
				if err := <-sent; !errors.Is(err, io.EOF) {
					return err
				}
				return nil
			}
			if m, err := s.Recv(); err != nil || len(m.GetValue()) != size || !tp.Intact(ucp.Tag(i), m.GetValue()) {
				return fmt.Errorf("message %d is wrong: %w", i, err)
			}
		}
		if _, err := s.Recv(); !errors.Is(err, io.EOF) {
			return fmt.Errorf("no end: %w", err)
		}
		return errors.Join(<-sent, unaryCalls(sizes[random.IntN(len(sizes))], 1)(ctx, conn, 1))
	}
	tp.EachTransport(t, func(t *testing.T, transport string) {
		_, conn := connected(t, Setup{Transport: transport})
		var results []<-chan error
		for seed := range uint64(16) {
			random := rand.New(rand.NewPCG(seed, 0))
			results = append(results, later(func() error {
				return repeat(tp.Rounds(100), func() error { return one(tp.Context(t), conn, random) })
			}))
		}
		for _, result := range results {
			require.NoError(t, tp.Await(t, result))
		}
	})
}

func TestCallsWaitForAHandlerWhileStreamsGoOn(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		srv, conn := connected(t, Setup{Transport: transport, MaxHandlers: 2})
		p := &probe{T: t, ctx: tp.Context(t), server: srv, conn: conn}
		finishCall, s := p.busy()
		waiting := []<-chan error{
			later(func() error { return unaryCalls(10*kib, 100)(p.ctx, conn, 100) }), // more than link's window
			later(func() error { return pingPong(8)(p.ctx, conn, 1) }),
		}
		ctx, expire := tp.Expiring(t)
		impatient := later(func() error {
			s, err := openStream(ctx, conn, bothWays, echoStream, grpc.WaitForReady(true))
			if err != nil {
				return err
			}
			return second(s.Recv())
		})
		for range 100 {
			require.NoError(t, errors.Join(s.Send(sized(10*kib)), second(s.Recv())))
		}
		require.Equal(t, codes.Unimplemented, status.Code(conn.Invoke(p.ctx, "/no.Service/Echo", text(""), new(blob))), "it needs no handler")
		expire()
		require.Equal(t, codes.DeadlineExceeded, status.Code(tp.Await(t, impatient)))
		for _, result := range waiting {
			require.Empty(t, result)
		}
		srv.tell(t.Name() + "!")
		finishCall()
		require.NoError(t, tp.Await(t, waiting[0]))
		require.NoError(t, tp.Await(t, waiting[1]))
	})
}

var speaksFirst = streamMethod("SpeaksFirst", bothWays, func(s serverStream) error {
	return errors.Join(flood(s.Send, kib, new(atomic.Int64)), eachReceived(s.Recv, func(*blob) error { return nil }))
})

func TestCloseSendNeedsNoWindow(t *testing.T) {
	t.Parallel()
	_, conn := connected(t, Setup{Transport: tp.Transports()[0]})
	s, err := openStream(tp.Context(t), conn, bothWays, speaksFirst)
	require.NoError(t, err)
	require.NoError(t, errors.Join(s.Send(sized(2*window)), s.CloseSend(), checkFlood(s.Recv, kib)))
}
