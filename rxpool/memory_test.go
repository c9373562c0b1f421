package rxpool_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestMemoryGoesBackAfterABurst(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		p, peer := r.pool(rxpool.Config{InitialSize: 16 * mib}), r.sender()
		exchange := func(msgs []tp.Msg) {
			sent := peer.Go(tp.Job{Msgs: msgs, Pipelined: true})
			r.whole(p, len(msgs))
			r.succeeds(sent)
		}
		exchange(tp.Series(0, 100, 8, 8*kib))
		start := tp.Settled(r)
		for _, smallOnesFollow := range []bool{true, false} {
			exchange(tp.Series(0, 8, 16*mib))
			require.GreaterOrEqual(r, p.Stats().ResidentBytes, 16*mib)
			require.Greater(r, tp.Resident(r, os.Getpid()), start+8*mib)
			tp.Eventually(r, tp.Promised(5*time.Second), "memory is back", func() bool {
				if time.Sleep(50 * time.Millisecond); smallOnesFollow {
					exchange(tp.Series(0, 40, 8))
				}
				return tp.Settled(r) < start+8*mib && p.Stats().ResidentBytes < 2*mib
			})
		}
		require.NotZero(r, p.Stats().Trimmed)
		exchange(tp.Series(9, 4, 16*mib)) // trimmed buffers still receive right
	})
}

func TestSteadyTrafficIsNotTrimmed(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Transfers) // it ends in mid-stream
	inMode(t, rxpool.Reserve, func(r *rig) {
		p := r.pool(rxpool.Config{Depth: 1})
		r.sender().Go(tp.Job{Msgs: tp.Series(0, 3, mib, 8, 700*kib), Forever: true})
		for end := time.Now().Add(2500 * time.Millisecond); time.Now().Before(end); time.Sleep(tp.Scaled(10*time.Millisecond, 0)) {
			r.whole(p, 3)
		}
		require.Zero(r, p.Stats().Trimmed)
	})
}

func TestStalledConsumerHoldsTheSenderBack(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		p, peer := r.pool(rxpool.Config{Ordered: true}), r.sender()
		const total = 100_000
		msgs := tp.Series(0, total, kib)
		peer.Send(tp.Msg{})
		r.whole(p, 1) // UCX makes its own buffers, 46 MiB on RDMA, for the first message
		before := tp.Settled(r)
		sent := peer.Send(msgs...)
		last := 0
		tp.Eventually(r, tp.Patience, "the sender waits", func() bool {
			time.Sleep(300 * time.Millisecond)
			previous := last
			last = peer.Sent()
			return last > 1 && last == previous
		})
		if tp.Full() {
			require.Less(r, tp.CPUShare(r, peer.Pid(), time.Second), 0.10)
		}
		require.Less(r, peer.Sent(), total/2)
		require.Less(r, tp.Settled(r)-before, 32*mib)
		require.Equal(r, msgs, r.whole(p, total))
		r.succeeds(sent)
	})
}

func TestRecvSaysWhenAllDescriptorsAreHeld(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		p := r.pool(rxpool.Config{Depth: 4})
		sent := r.sender().Send(tp.Series(0, 5, 8)...)
		held := r.hold(p, 4)
		_, err := p.Recv(tp.Impatient(r))
		require.ErrorIs(r, err, context.DeadlineExceeded)
		require.ErrorContains(r, err, "all descriptors are held")

		var fifth rxpool.Message
		waiting := tp.Blocked(r, func(ctx context.Context) (err error) { fifth, err = p.Recv(ctx); return err })
		held[0].Release()
		r.succeeds(waiting)
		require.Equal(r, outcome{Msg: tp.Msg{Tag: 4, Size: 8}}, judge(r, r.mode, fifth, nil))
		fifth.Release()
		r.succeeds(sent)
		require.Equal(r, 3, p.Stats().Held)
		require.Equal(r, 4, p.Stats().PeakHeld)
	})
}

func TestReleaseRepostsWithNobodyReceiving(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		p := r.pool(rxpool.Config{Depth: 1, InitialSize: mib})
		sent := r.sender().Send(tp.Series(0, 2, mib)...)
		held := r.hold(p, 1)
		time.Sleep(50 * time.Millisecond) // the worker goes to sleep
		held[0].Release()
		r.succeeds(sent)
		tp.Eventually(r, tp.Patience, "it is queued", func() bool { return p.Stats().Queued == 1 })
	})
}

func TestProbeKeepsItsBudget(t *testing.T) {
	t.Parallel()
	inMode(t, rxpool.Probe, func(r *rig) {
		p := r.pool(rxpool.Config{MaxSize: mib, MaxBytes: 2 * mib, Ordered: true})
		msgs := tp.Series(0, 200, mib, mib-1, 8, 300*kib, 5000)
		sent := r.sender().Go(tp.Job{Msgs: msgs, Pipelined: true})
		held := r.hold(p, 2)
		tp.Eventually(r, tp.Patience, "the third message is announced, and Recv says why it waits", func() bool {
			_, err := p.Recv(tp.Impatient(r))
			require.ErrorIs(r, err, context.DeadlineExceeded)
			return strings.Contains(err.Error(), "MaxBytes")
		})
		held[0].Release()
		held[1].Release()
		for _, want := range msgs[2:] {
			require.Equal(r, want, r.whole(p, 1)[0])
			require.LessOrEqual(r, p.Stats().ReservedBytes, 2*mib)
		}
		r.succeeds(sent)
	})
}

func TestSteadyCycleAllocatesNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		if tp.MeasuredApart(r.T) {
			return
		}
		p, peer := r.pool(rxpool.Config{InitialSize: mib}), r.sender()
		peer.StartPool(rxpool.Config{})
		peer.Echo()
		ep, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{})
		require.NoError(r, err)
		ctx := tp.Context(r)
		for _, size := range []int{8, 4 * kib, mib} {
			payload := make([]byte, size)
			cycle := func() {
				err := ep.Send(ctx, 1, payload)
				m, recvErr := p.Recv(ctx)
				if err != nil || recvErr != nil || len(m.Bytes()) != size {
					r.Fatal(err, recvErr, len(m.Bytes()))
				}
				m.Release()
			}
			require.Zero(r, tp.AllocsPerRun(200, cycle), "%d bytes", size)
		}
	})
}

func TestStatsShowWhatAFullPoolLeavesInTheBacklog(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		p, peer := r.pool(rxpool.Config{Depth: 4, Filter: ucp.Filter{Mask: 1 << 40}}), r.sender()
		sent := peer.Send(tp.Series(0, 2000, 8)...)
		tp.Eventually(r, tp.Patience, "the pool is full", func() bool { return p.Stats().Queued == 4 })
		require.Zero(r, p.Stats().Overflow)

		b, err := r.context.NewBuffer(1)
		require.NoError(r, err)
		defer b.Close()
		receive, err := r.worker.StartRecv(ucp.Exact(1<<40), b, 0, 1)
		require.NoError(r, err)
		r.succeeds(sent)
		r.succeeds(peer.Send(tp.Msg{Tag: 1 << 40}))
		_, err = receive.Wait(tp.Context(r))
		require.NoError(r, err)
		require.NotZero(r, p.Stats().Overflow)
		r.whole(p, 2000)
	})
}
