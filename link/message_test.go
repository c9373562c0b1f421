package link_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestMessagesAndCallsOfEverySizeArriveInOrder(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		for _, job := range []Job{
			{N: 100, Sizes: edgeSizes}, {N: 100, Sizes: edgeSizes, Calls: true},
			{N: tp.Rounds(200_000), Sizes: []int{8, 0, 100}}, {N: 2, Sizes: []int{64 * mib, 1}},
		} {
			c, p := r.client("client")
			require.Regexp(r, map[string]string{"sm": "sysv|posix", "tcp": "tcp", "tls": "tcp tls", "conn": "tcp", "rc": "rc_"}[r.transport], strings.Join(p.Transports(), " "))
			sent := c.run(job)
			r.steps(job.N)
			r.succeeds(sent)
			require.NoError(r, p.Close())
			require.Equal(r, link.Closed, p.State())
			require.ErrorIs(r, p.Err(), ucp.ErrClosed)
			require.EqualError(r, tp.Await(r, c.start("PeerError")), io.EOF.Error())
			require.Zero(r, r.node.Stats().QueuedBytes)
		}
	})
}

func TestCloseDeliversWhatWasSentToAStalledReceiver(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		for _, job := range []Job{{N: 300, Sizes: []int{8}}, {N: 3, Sizes: []int{4 * mib, 8}}} { // the first ends in a pack
			c, p := r.client("client")
			r.succeeds(c.run(job))
			r.succeeds(c.start("Close"))
			c.Reap()
			tp.Await(r, p.Done())
			require.Equal(r, io.EOF, p.Err())
			require.Equal(r, io.EOF, p.Send(tp.Context(r), 0, nil))
			r.steps(job.N)
		}
	})
}

func TestCloseIsBoundedWithAStoppedPeer(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{Linger: 200 * time.Millisecond}, func(r *rig) {
		c, p := r.client("client")
		c.Signal(syscall.SIGSTOP)
		waits := []<-chan error{
			tp.Blocked(r, func(ctx context.Context) error { return second(r.node.Recv(ctx)) }),
			tp.Blocked(r, func(ctx context.Context) error { return second(p.Call(ctx, 0, nil)) }),
			tp.Blocked(r, func(ctx context.Context) error { return p.Send(ctx, 0, make([]byte, mib)) }),
		}
		start := time.Now()
		require.ErrorContains(r, r.node.Close(), "Linger")
		require.Less(r, time.Since(start), 200*time.Millisecond+tp.Promised(tp.Slack))
		for _, wait := range waits {
			require.Error(r, tp.Await(r, wait))
		}
		require.NoError(r, r.node.Close())
		require.ErrorIs(r, second(r.node.Dial(tp.Context(r), r.addr)), ucp.ErrClosed)
	})
}

func TestOversizeFailsAtTheSender(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c := startChild(r, Setup{Name: "small", Transport: r.transport, MaxSize: 100_001})
		r.succeeds(c.dial(r.addr))
		c.start("Echo")
		p, ctx, over := r.peer("small"), tp.Context(r), make([]byte, 100_002)
		require.ErrorIs(r, p.Send(ctx, 0, over), link.ErrTooLarge)
		require.ErrorContains(r, second(p.Call(ctx, 0, over)), "MaxSize of peer \"small\" is 100001")
		require.NoError(r, second(Job{N: 10, Sizes: []int{100_001}, Calls: true}.run(ctx, p, nil)))

		called := c.run(Job{N: 1, Sizes: []int{8}, Calls: true})
		m, err := r.node.Recv(ctx)
		require.NoError(r, err)
		require.ErrorIs(r, m.Reply(ctx, over), link.ErrTooLarge)
		require.ErrorContains(r, tp.Await(r, called), "the reply message is too large")
		require.ErrorContains(r, m.Reply(ctx, m.Bytes()), "answered already")
		m.Release()
		m.Release()
		require.NoError(r, p.Close()) // or the misuse would race with the block's next use
		require.Panics(r, func() { m.Bytes() })
		require.ErrorContains(r, link.Message{}.Reply(ctx, nil), "not a call")
		link.Message{}.Release()
	})
}

func TestManyCallsAtOnceAndLateReplies(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		queued := func() int { return tp.Call[link.Stats](c.Process, "Stats", true).QueuedBytes }
		for range 3 {
			before := queued()
			ctx, expire := tp.Expiring(r)
			called := later(func() error { return second(p.Call(ctx, 1, []byte("late"))) })
			tp.Eventually(r, tp.Patience, "the call has arrived", func() bool { return queued() > before })
			expire()
			require.ErrorIs(r, tp.Await(r, called), context.DeadlineExceeded)
		}
		c.start("Echo")
		var results []<-chan error
		for i := range 300 {
			job := Job{N: 10, Sizes: []int{8 + i, edgeSizes[i%len(edgeSizes)]}, Calls: true}
			results = append(results, later(func() error { return second(job.run(tp.Context(r), p, nil)) }))
		}
		for _, result := range results {
			r.succeeds(result)
		}
		require.EqualValues(r, 3, r.node.Stats().Drops.LateReplies)
	})
}

// Wherever a deadline falls, the connection goes on and the budget comes back.
func TestCancelledSendsLeaveNoGap(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c := startChild(r, Setup{Name: "client", Transport: r.transport, MaxSize: mib, MaxBytes: mib})
		r.succeeds(c.dial(r.addr))
		c.start("Echo")
		p, random, data := r.peer("client"), rand.New(rand.NewPCG(6, 6)), make([]byte, mib)
		for i := range tp.Rounds(4000) {
			ctx, cancel := context.WithTimeout(context.Background(), time.Duration(random.IntN(1<<random.IntN(20))))
			reply, err := p.Call(ctx, 0, data[:edgeSizes[i%len(edgeSizes)]])
			cancel()
			reply.Release()
			require.True(r, err == nil || errors.Is(err, context.DeadlineExceeded), err)
		}
		require.NoError(r, second(Job{N: 50, Sizes: edgeSizes, Calls: true}.run(tp.Context(r), p, nil)))
		require.NoError(r, p.Close())
	})
}

func TestSteadyFlowAllocatesNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		if tp.MeasuredApart(r.T) {
			return
		}
		c, p := r.client("client")
		c.start("Echo")
		ctx := tp.Context(r)
		for _, size := range []int{8, mib} {
			data := make([]byte, size)
			require.Zero(r, allocsPerRun(300, func() {
				reply, err := p.Call(ctx, 0, data)
				if reply.Release(); err != nil || p.Send(ctx, 0, data) != nil {
					r.Fatal(err)
				}
			}), "%d bytes", size)
		}
	})
}
