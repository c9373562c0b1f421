package rxpool_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestBadConfigNamesTheField(t *testing.T) {
	t.Parallel()
	r := newRig(t, tp.Transports()[0], rxpool.Reserve)
	for _, c := range []struct {
		want string
		cfg  rxpool.Config
	}{
		{"Depth", rxpool.Config{Depth: -1}},
		{"Depth", rxpool.Config{Depth: 1 << 40}},
		{"MaxSize", rxpool.Config{MaxSize: -1}},
		{"MaxSize", rxpool.Config{MaxSize: 1 << 62}},
		{"InitialSize", rxpool.Config{InitialSize: -1}},
		{"InitialSize", rxpool.Config{InitialSize: 101, MaxSize: 100}},
		{"MaxBytes", rxpool.Config{MaxBytes: -1}},
		{"MaxBytes", rxpool.Config{Mode: rxpool.Probe, MaxBytes: mib}},
		{"Mode", rxpool.Config{Mode: 3}},
		{"StallTime", rxpool.Config{StallTime: -1}},
		{"outside its mask", rxpool.Config{Filter: ucp.Filter{Tag: 1}}},
		{"use mode Probe", rxpool.Config{MaxSize: 1 << 40, Depth: 1 << 20}},
	} {
		_, err := rxpool.New(r.worker, c.cfg)
		require.ErrorContains(t, err, c.want)
	}
	_, err := rxpool.New(nil, rxpool.Config{})
	require.ErrorContains(t, err, "worker is nil")
	require.NoError(t, r.worker.Close())
	_, err = rxpool.New(r.worker, rxpool.Config{})
	require.ErrorIs(t, err, ucp.ErrClosed)
}

func TestMessageLifetime(t *testing.T) {
	t.Parallel()
	var zero rxpool.Message
	zero.Release()
	require.Nil(t, zero.Bytes())

	everywhere(t, func(r *rig) {
		p := r.pool(rxpool.Config{Depth: 1})
		r.sender().Send(tp.Series(1, 2, 100)...)
		first := r.hold(p, 1)[0]
		first.Release()
		second := r.hold(p, 1)[0] // in the same descriptor
		first.Release()
		require.Equal(r, 1, p.Stats().Held)
		require.PanicsWithValue(r, "rxpool: Message.Bytes after Release: copy what you need before releasing",
			func() { first.Bytes() })

		require.NoError(r, r.context.Close())
		require.True(r, tp.Intact(2, second.Bytes()))
		second.Release()
		require.Zero(r, p.Stats().ReservedBytes)
	})
}

func TestCancelledRecvConsumesNothing(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		p := r.pool(rxpool.Config{})
		r.empty(p)
		r.succeeds(r.sender().Send(tp.Msg{Tag: 1, Size: 8}))
		tp.Eventually(r, tp.Patience, "it is queued", func() bool { return p.Stats().Queued == 1 })
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_, err := p.Recv(ctx)
		require.ErrorIs(r, err, context.Canceled)
		_, err = p.RecvBatch(ctx, make([]rxpool.Message, 4))
		require.ErrorIs(r, err, context.Canceled)
		m, ok, err := p.TryRecv()
		require.True(r, ok)
		require.Equal(r, outcome{Msg: tp.Msg{Tag: 1, Size: 8}}, judge(r, r.mode, m, err))
		m.Release()
	})
}

func TestDrainDeliversAndCloseCountsWhatItDrops(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer := r.sender()
		filled := func() *rxpool.Pool {
			p := r.pool(rxpool.Config{})
			r.succeeds(peer.Send(tp.Series(0, 3, 8)...))
			tp.Eventually(r, tp.Patience, "all are queued", func() bool { return p.Stats().Queued == 3 })
			return p
		}
		p := filled()
		p.Drain()
		require.Len(r, r.whole(p, 3), 3)
		_, _, err := p.TryRecv()
		require.ErrorIs(r, err, io.EOF)
		require.NoError(r, p.Close())

		p = filled()
		require.NoError(r, p.Close())
		require.EqualValues(r, 3, p.Stats().Dropped)
		_, err = p.Recv(tp.Context(r))
		require.ErrorIs(r, err, ucp.ErrClosed)
	})
}

func TestNextSize(t *testing.T) {
	t.Parallel()
	inMode(t, rxpool.Grow, func(r *rig) {
		peer := r.sender()
		for _, c := range []struct {
			answer, grown int
			complaint     bool
		}{{10_000, 10_000, false}, {1 << 50, mib, false}, {9_999, 16 * kib, true}, {-1, 16 * kib, true}} {
			var p *rxpool.Pool
			p = r.pool(rxpool.Config{MaxSize: mib, Depth: 2, NextSize: func(have, need int) int {
				require.Equal(r, []int{p.Stats().BufferSize, 10_000}, []int{have, need})
				return c.answer
			}})
			peer.Send(tp.Series(0, 2, 8, 10_000)...)
			short := r.hold(p, 1)[0]
			_, err := p.Recv(tp.Context(r))
			require.ErrorIs(r, err, ucp.ErrTruncated)
			if c.complaint {
				require.ErrorContains(r, err, "NextSize")
			}
			short.Release() // grows now
			require.Equal(r, 2*c.grown, p.Stats().ReservedBytes)
			peer.Send(tp.Series(0, 4, 10_000)...)
			r.whole(p, 4)
			require.NoError(r, p.Close())
		}
	})
}

func TestServeRunsHandlersSideBySideAndStopsAtAnError(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		p := r.pool(rxpool.Config{})
		r.sender().Send(tp.Series(0, 20, 8)...)
		var running atomic.Int32
		all, enough := make(chan struct{}), errors.New("enough")
		err := p.Serve(tp.Context(r), 3, func(_ rxpool.Message, err error) error {
			if running.Add(1) == 3 {
				time.Sleep(20 * time.Millisecond) // time for a fourth to start, wrongly
				close(all)
			}
			tp.Await(r, all)
			return errors.Join(err, enough)
		})
		require.ErrorIs(r, err, enough)
		require.EqualValues(r, 3, running.Load())
		require.Zero(r, p.Stats().Held)
		require.ErrorContains(r, p.Serve(tp.Context(r), 0, nil), "needs a handler")
	})
}

func TestReadySignalsMessagesAndTheEnd(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		p := r.pool(rxpool.Config{InitialSize: mib})
		require.Empty(r, p.Ready())
		msgs := tp.Series(0, 200, 8, mib)
		sent := r.sender().Send(msgs...)
		for got := 0; got < len(msgs); {
			tp.Await(r, p.Ready())
			if m, ok, err := p.TryRecv(); ok || err != nil {
				require.False(r, judge(r, r.mode, m, err).lost)
				m.Release()
				got++
			}
		}
		r.succeeds(sent)
		require.GreaterOrEqual(r, p.Stats().ResidentBytes, mib)
		p.Trim()
		require.Less(r, p.Stats().ResidentBytes, mib)

		ready := p.Ready()
		require.NoError(r, p.Close())
		tp.Await(r, ready)
	})
}

func TestReleaseBatchTakesAnyMessages(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		const depth = 2
		ones, twos := r.pool(rxpool.Config{Filter: ucp.Exact(1), Depth: depth}), r.pool(rxpool.Config{Filter: ucp.Exact(2), Depth: depth})
		one, two := tp.Msg{Tag: 1, Size: 8}, tp.Msg{Tag: 2, Size: 8}
		r.succeeds(r.sender().Send(one, one, two, two, one, one))
		a, b := r.hold(ones, depth), r.hold(twos, depth)

		batch := []rxpool.Message{{}, a[0], a[0], b[0], {}, a[1]}
		rxpool.ReleaseBatch(batch)
		require.Zero(r, ones.Stats().Held)
		require.Equal(r, 1, twos.Stats().Held)
		require.Panics(r, func() { b[0].Bytes() })

		later := r.hold(ones, depth) // in the buffers that have come back
		rxpool.ReleaseBatch(batch)
		require.Equal(r, depth, ones.Stats().Held)
		require.True(r, tp.Intact(1, later[0].Bytes()) && tp.Intact(1, later[1].Bytes()))
	})
}
