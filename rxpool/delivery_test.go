package rxpool_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestAnySizeArrivesWithoutAHint(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		p := r.pool(rxpool.Config{})
		msgs := []tp.Msg{{Tag: 7, Size: 8}, {Tag: 7, Size: 4 * kib}, {Tag: 7, Size: 70_000}, {Tag: 7, Size: 64 * mib}, {Tag: 7}}
		sent := r.sender().Send(msgs...)
		got, lost := r.take(p, len(msgs))
		r.succeeds(sent)
		require.ElementsMatch(r, msgs, got)
		require.EqualValues(r, lost, p.Stats().Lost)
		require.EqualValues(r, len(msgs)-lost, p.Stats().Received)
	})
}

func TestLargeMessageAfterManySmall(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		p, peer := r.pool(rxpool.Config{Ordered: true}), r.sender()
		large := tp.Msg{Tag: 1 << 40, Size: mib}
		msgs := append(tp.Series(0, 10_000, 64), large)
		sent := peer.Send(msgs...)
		got, lost := r.take(p, len(msgs))
		r.succeeds(sent)
		require.Equal(r, msgs, got)
		if r.mode == rxpool.Grow {
			require.Equal(r, 1, lost)
			peer.Send(large)
			require.Equal(r, []tp.Msg{large}, r.whole(p, 1))
			require.EqualValues(r, 1, p.Stats().Grown)
			require.Equal(r, mib, p.Stats().BufferSize)
		}
	})
}

func TestMessagesThatCameBeforeThePool(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		msgs := tp.Series(100, 50, 0, 1, 100, 4*kib, 300*kib)
		sent := r.sender().Go(tp.Job{Msgs: msgs, Pipelined: true})
		tp.Eventually(r, tp.Patience, "the last message is waiting", func() bool {
			_, found, err := r.worker.Probe(ucp.Exact(149))
			return found && err == nil
		})
		got, _ := r.take(r.pool(rxpool.Config{Ordered: true}), len(msgs))
		r.succeeds(sent)
		require.Equal(r, msgs, got)
	})
}

func TestTwoSendersAlternateLargeAndSmall(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		first, second := r.sender(), r.sender()
		a, b := tp.Series(0, 40, 4*mib, 8), tp.Series(1000, 40, 4*mib, 8)
		for _, ordered := range []bool{false, true} {
			p := r.pool(rxpool.Config{Ordered: ordered, Depth: 8})
			sentA, sentB := first.Go(tp.Job{Msgs: a, Pipelined: true}), second.Go(tp.Job{Msgs: b, Pipelined: true})
			got, _ := r.take(p, len(a)+len(b))
			r.succeeds(sentA)
			r.succeeds(sentB)
			r.empty(p)
			require.Equal(r, tally(a, b), tally(got))
			if ordered {
				slices.SortStableFunc(got, func(x, y tp.Msg) int { return int(x.Tag/1000) - int(y.Tag/1000) })
				require.Equal(r, slices.Concat(a, b), got)
			}
			require.NoError(r, p.Close())
		}
	})
}

// A message that Drain leaves unmatched belongs to the next pool, so each round
// has two pools, and the message must come out of exactly one.
func TestGrowthDrainAndCancelRaceAnArrival(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, random := r.sender(), rand.New(rand.NewPCG(5, 5))
		jitter := func() time.Duration { return time.Duration(random.IntN(1500)) * time.Microsecond }
		for round := range tp.Rounds(1000) {
			// The first message makes Grow cancel its receives, some of which fit the second.
			msgs := []tp.Msg{{Tag: ucp.Tag(2 * round), Size: 10 * mib}, {Tag: ucp.Tag(2*round + 1), Size: 8}}
			cfg := rxpool.Config{Depth: 2, InitialSize: []int{4 * kib, 10 * mib}[round%2]}
			p := r.pool(cfg)
			sent := peer.Go(tp.Job{Msgs: msgs, Pipelined: true})
			drain := time.AfterFunc(jitter()+time.Duration(round%4)*time.Millisecond, p.Drain)
			var got []tp.Msg
			for deadline := time.Now().Add(tp.Patience); ; {
				ctx, cancel := context.WithTimeout(context.Background(), jitter())
				m, err := p.Recv(ctx)
				cancel()
				require.True(r, time.Now().Before(deadline), "round %d hangs", round)
				if errors.Is(err, io.EOF) {
					break
				} else if !errors.Is(err, context.DeadlineExceeded) {
					got = append(got, judge(r, r.mode, m, err).Msg)
					m.Release()
				}
			}
			drain.Stop()
			next := r.pool(cfg)
			rest, _ := r.take(next, len(msgs)-len(got))
			r.succeeds(sent)
			r.empty(next)
			require.Equal(r, tally(msgs), tally(got, rest))
			require.NoError(r, errors.Join(p.Close(), next.Close()))
			require.Zero(r, p.Stats().Dropped+next.Stats().Dropped)
		}
	})
}

func TestTwoPoolsWithEightGoroutinesEach(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		msgs := tp.Series(0, 4000, 8, 100, 3000, 64, 20*kib)
		var mu sync.Mutex
		var got [2][]tp.Msg
		var served []chan error
		for parity := range got {
			p := r.pool(rxpool.Config{Filter: ucp.Filter{Tag: ucp.Tag(parity), Mask: 1}})
			result := make(chan error, 1)
			served = append(served, result)
			go func() {
				result <- p.Serve(tp.Context(r), 8, func(m rxpool.Message, err error) error {
					o := judge(r, r.mode, m, err)
					mu.Lock()
					defer mu.Unlock()
					if got[parity] = append(got[parity], o.Msg); len(got[parity]) == len(msgs)/2 {
						p.Drain()
					}
					return nil
				})
			}()
		}
		r.succeeds(r.sender().Send(msgs...))
		for parity, result := range served {
			r.succeeds(result)
			want := slices.DeleteFunc(slices.Clone(msgs), func(m tp.Msg) bool { return int(m.Tag%2) != parity })
			require.Equal(r, tally(want), tally(got[parity]))
		}
	})
}

func TestMessageOverMaxSizeIsReported(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		p := r.pool(rxpool.Config{MaxSize: 5000, InitialSize: 5000, Ordered: true})
		sent := r.sender().Send(tp.Series(1, 4, 5001, 5000, mib, 8)...)
		for _, over := range []tp.Msg{{Tag: 1, Size: 5001}, {Tag: 3, Size: mib}} {
			_, err := p.Recv(tp.Context(r))
			var lost *rxpool.LostError
			require.ErrorAs(r, err, &lost)
			require.ErrorIs(r, err, ucp.ErrTruncated)
			require.ErrorContains(r, err, "MaxSize 5000")
			require.Equal(r, over, tp.Msg{Tag: lost.Tag, Size: lost.Size})
			require.Equal(r, over.Tag+1, r.whole(p, 1)[0].Tag)
		}
		r.succeeds(sent)
		require.Zero(r, p.Stats().Grown)
	})
}
