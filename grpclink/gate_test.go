package grpclink

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

func TestGateBoundsWhatWaits(t *testing.T) {
	t.Parallel()
	for size, room := range map[int]int{0: mostWaiting, waitingBytes / 4: 4, 2 * waitingBytes: 1} {
		g := gate{running: make(chan struct{}, 1)}
		ctx, cancel := context.WithCancel(tp.Context(t))
		require.NoError(t, g.enter(ctx, size))
		g.waiting.Add(int64(room-1) * int64(max(size, waitingBytes/mostWaiting))) // stands for all but the last
		last := tp.Blocked(t, func(ctx context.Context) error { return g.enter(ctx, size) })
		require.ErrorIs(t, g.enter(ctx, size), errBusy)
		g.leave()
		require.NoError(t, tp.Await(t, last))
		cancel()
		require.ErrorIs(t, g.enter(ctx, size), context.Canceled, "there is room to wait again")
	}
}
