package ucp_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestProbeThenReceive(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		msgs := tp.Series(1, 3, 8, 5000, mib)
		sent := tp.Sender(r, r.transport, r.worker).Send(msgs...)
		b := r.buffer(mib + 10)
		for _, want := range msgs {
			tp.Eventually(r, tp.Patience, "a probe finds it", func() bool {
				info, found, err := r.worker.Probe(ucp.Exact(want.Tag))
				return found && err == nil && info == want
			})
			receive, err := r.worker.StartRecv(ucp.Exact(want.Tag), b, 10, want.Size)
			require.NoError(r, err)
			require.False(r, receive.Cancel(), "it has matched")
			info, err := receive.Wait(tp.Context(r))
			require.NoError(r, err)
			require.Equal(r, want, info)
			require.True(r, tp.Intact(want.Tag, b.Bytes()[10:10+want.Size]))
		}
		require.NoError(r, tp.Await(r, sent))
	})
}

func TestCancelAndTruncation(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		b := r.buffer(100)
		start := func() *ucp.Receive {
			receive, err := r.worker.StartRecv(ucp.Filter{}, b, 0, 100)
			require.NoError(r, err)
			return receive
		}
		cancelled, short, closed := start(), start(), start()
		_, err := cancelled.Wait(tp.Within(r, 10*time.Millisecond))
		require.ErrorIs(r, err, context.DeadlineExceeded)
		require.True(r, cancelled.Cancel())
		_, err = cancelled.Wait(tp.Context(r))
		require.ErrorIs(r, err, ucp.ErrCanceled)

		tp.Sender(r, r.transport, r.worker).Send(tp.Msg{Tag: 9, Size: 101})
		info, err := short.Wait(tp.Context(r))
		require.ErrorIs(r, err, ucp.ErrTruncated)
		require.Equal(r, ucp.Info{Tag: 9, Size: 101}, info)

		require.NoError(r, r.worker.Close())
		_, err = closed.Wait(tp.Context(r))
		require.ErrorIs(r, err, ucp.ErrClosed)
		require.NoError(r, b.Close())
	})
}
