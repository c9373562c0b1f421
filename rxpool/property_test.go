package rxpool_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestSentEqualsReceivedPlusLost(t *testing.T) {
	t.Parallel()
	size := rapid.OneOf(rapid.IntRange(0, 200), rapid.IntRange(4*kib-2, 17*kib), rapid.IntRange(0, mib))
	inMode(t, rxpool.Reserve, func(r *rig) {
		peer, ctx := r.sender(), tp.Context(r)
		rapid.Check(r.T, func(t *rapid.T) {
			cfg := rxpool.Config{
				Mode:        rapid.SampledFrom(modes).Draw(t, "mode"),
				Depth:       rapid.IntRange(1, 40).Draw(t, "depth"),
				InitialSize: rapid.IntRange(0, 64*kib).Draw(t, "initial size"),
				MaxSize:     mib,
				MaxBytes:    64 * mib,
				Ordered:     rapid.Bool().Draw(t, "ordered"),
			}
			p, err := rxpool.New(r.worker, cfg)
			require.NoError(t, err)
			defer p.Close()
			sizes := rapid.SliceOfN(size, 1, 80).Draw(t, "sizes")
			msgs := tp.Series(0, len(sizes), sizes...)
			// Drawn now, so that the draws do not depend on timing.
			keep := rapid.SliceOfN(rapid.IntRange(0, cfg.Depth-1), len(msgs), len(msgs)).Draw(t, "held at most")
			victim := rapid.SliceOfN(rapid.IntRange(0, 39), len(msgs), len(msgs)).Draw(t, "released first")
			batch := make([]rxpool.Message, rapid.IntRange(1, 8).Draw(t, "batch"))
			sent := peer.Go(tp.Job{Msgs: msgs, Pipelined: rapid.Bool().Draw(t, "pipelined")})

			var got []tp.Msg
			var held []rxpool.Message
			lost := 0
			releaseDownTo := func(n, victim int) {
				for len(held) > n {
					i := victim % len(held)
					judge(t, cfg.Mode, held[i], nil) // nothing has overwritten it
					held[i].Release()
					held = append(held[:i], held[i+1:]...)
				}
			}
			for len(got) < len(msgs) {
				releaseDownTo(keep[len(got)], victim[len(got)])
				n, err := p.RecvBatch(ctx, batch)
				require.True(t, (n == 0) != (err == nil), "messages or an error: %d, %v", n, err)
				if err != nil {
					got = append(got, judge(t, cfg.Mode, rxpool.Message{}, err).Msg)
					lost++
				}
				for _, m := range batch[:n] {
					got, held = append(got, judge(t, cfg.Mode, m, nil).Msg), append(held, m)
				}
			}
			releaseDownTo(0, 0)
			require.NoError(t, tp.Await(r, sent))

			require.Equal(t, tally(msgs), tally(got))
			if cfg.Ordered {
				require.Equal(t, msgs, got)
			}
			require.NoError(t, p.Close())
			_, extra, err := r.worker.Probe(ucp.Filter{})
			require.NoError(t, err)
			require.False(t, extra)
			s := p.Stats()
			require.Equal(t, []int{len(msgs) - lost, lost, 0, 0, 0},
				[]int{int(s.Received), int(s.Lost), int(s.Dropped), s.Held, s.ReservedBytes})
		})
	})
}
