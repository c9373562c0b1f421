package ucp_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestBadSizesAndOffsets(t *testing.T) {
	t.Parallel()
	r := newRig(t, tp.Transports()[0])
	_, ep := r.receiver(ucp.EndpointConfig{})
	require.ErrorContains(t, second(r.context.NewBuffer(-1)), "negative")
	require.ErrorContains(t, second(r.context.NewBuffer(math.MaxInt)), "ulimit -v")
	require.Empty(t, r.buffer(0).Bytes())

	b := r.buffer(100)
	for _, span := range [][2]int{{-1, 1}, {0, -1}, {0, 101}, {101, 0}, {1, math.MaxInt}, {math.MaxInt, math.MaxInt}} {
		require.ErrorContains(t, second(ep.StartSend(0, b, span[0], span[1])), "outside the buffer")
		require.ErrorContains(t, second(r.worker.StartRecv(ucp.Filter{}, b, span[0], span[1])), "outside the buffer")
	}
	require.ErrorContains(t, second(ep.StartSend(0, nil, 0, 0)), "buffer is nil")
	require.ErrorContains(t, second(r.worker.StartRecv(ucp.Filter{Tag: 1}, b, 0, 0)), "outside its mask")
	require.NoError(t, b.Close())
	require.NoError(t, b.Close())
	require.Nil(t, b.Bytes())
	require.ErrorIs(t, second(ep.StartSend(0, b, 0, 1)), ucp.ErrClosed)
	require.NoError(t, ucp.Request{}.Wait(tp.Context(t)))
}

func TestBufferClosedUnderASend(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{})
		b := r.buffer(4 * mib)
		tp.Fill(1, b.Bytes())
		request, err := ep.StartSend(1, b, 0, 4*mib)
		require.NoError(r, err)
		require.ErrorContains(r, b.Close(), "in use by 1")
		peer.StartPool(rxpool.Config{})
		require.NoError(r, request.Wait(tp.Context(r)))
		require.Equal(r, []tp.Msg{{Tag: 1, Size: 4 * mib}}, peer.Receive(1))
	})
}

func TestPendingOperationsAreLimited(t *testing.T) {
	t.Parallel()
	r := newRig(t, tp.Transports()[0])
	b := r.buffer(8)
	for range 1 << 18 {
		if _, err := r.worker.StartRecv(ucp.Filter{}, b, 0, 8); err != nil {
			require.NoError(t, err)
		}
	}
	require.ErrorContains(t, second(r.worker.StartRecv(ucp.Filter{}, b, 0, 8)), "which is the limit")
}
