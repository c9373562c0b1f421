package ucp_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

// offer returns a message whose data is still with its sender.
func (r *rig) offer(peer *tp.Peer, want tp.Msg) (ucp.ActiveMessage, <-chan error) {
	sent := peer.Go(tp.Job{Msgs: []tp.Msg{want}, Active: true, Reply: true})
	return r.recvActive(), sent
}

func TestKilledSenderFailsItsDataAndItsReplies(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		ctx, want := tp.Context(r), tp.Msg{Tag: 1, Size: mib}
		peer := r.activeSender()
		fetched, _ := r.offer(peer, want)
		untouched, _ := r.offer(peer, want)
		refused, _ := r.offer(peer, want)
		lent, err := fetched.Sender()
		require.NoError(r, err)
		again, err := refused.Sender()
		require.NoError(r, err)
		require.Same(r, lent, again)

		peer.Freeze()
		reply := tp.Blocked(r, sendActive(lent, mib))
		fetch := tp.Blocked(r, func(ctx context.Context) error { return second(fetched.Data(ctx)) })
		peer.Reap()
		require.ErrorIs(r, tp.Await(r, reply), ucp.ErrPeerGone)
		if err := tp.Await(r, fetch); err != nil || !tp.UsesDevice(r.transport) {
			require.ErrorIs(r, err, ucp.ErrPeerGone)
		}
		tp.Await(r, lent.Done())
		require.ErrorIs(r, untouched.ReadInto(ctx, r.buffer(mib), 0), ucp.ErrPeerGone)
		refused.Release()

		// UCX gives the next sender the same handle.
		next, _ := r.offer(r.activeSender(), want)
		require.ErrorIs(r, second(untouched.Sender()), ucp.ErrPeerGone)
		require.ErrorIs(r, sendActive(lent, 1)(ctx), ucp.ErrPeerGone)
		other, err := next.Sender()
		require.NoError(r, err)
		require.NotSame(r, lent, other)
		require.Equal(r, want, r.take(next))
	})
}

func TestLentEndpointCanBeClosedOrReplaced(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		client, ctx := r.with(withInbox), tp.Context(r)
		ep, err := client.worker.Connect(r.worker.Address(), ucp.EndpointConfig{})
		require.NoError(r, err)
		replyOn := func() *ucp.Endpoint {
			require.NoError(r, ep.SendActive(ctx, ucp.Active{Reply: true}, nil))
			sender, err := r.recvActive().Sender()
			require.NoError(r, err)
			require.NoError(r, sendActive(sender, 3)(ctx))
			require.Equal(r, 3, client.recvActive().Size())
			return sender
		}
		first := replyOn()
		require.NoError(r, first.Close())
		lent := replyOn()
		require.NotSame(r, first, lent)

		own, err := r.worker.Connect(client.worker.Address(), ucp.EndpointConfig{})
		require.NoError(r, err)
		require.Same(r, own, replyOn())
		require.NoError(r, own.Close())
		require.ErrorIs(r, sendActive(lent, 1)(ctx), ucp.ErrPeerGone)
	})
}

func TestFetchGoesOnAfterItsContext(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		peer, b, ctx := r.activeSender(), r.buffer(mib), tp.Context(r)
		msgs := tp.Series(1, 3, mib)
		pooled, pooledSent := r.offer(peer, msgs[0])
		chosen, chosenSent := r.offer(peer, msgs[1])
		released, releasedSent := r.offer(peer, msgs[2])
		peer.Freeze()
		for _, err := range []error{
			second(pooled.Data(tp.Impatient(r))), chosen.ReadInto(tp.Impatient(r), b, 0), second(released.Data(tp.Impatient(r))),
		} {
			if err != nil || !tp.UsesDevice(r.transport) {
				require.ErrorIs(r, err, context.DeadlineExceeded)
			}
		}
		released.Release()
		require.ErrorContains(r, second(chosen.Data(ctx)), "only once")
		require.ErrorContains(r, chosen.ReadInto(ctx, r.buffer(mib), 0), "only once")

		peer.Signal(syscall.SIGCONT)
		require.Equal(r, msgs[0], r.take(pooled))
		require.NoError(r, chosen.ReadInto(ctx, b, 0))
		require.Equal(r, msgs[1], r.describe(chosen, b.Bytes()))
		for _, sent := range []<-chan error{pooledSent, chosenSent, releasedSent} {
			require.NoError(r, tp.Await(r, sent))
		}
		require.NoError(r, b.Close())
	})
}

func TestClosedWorkerKeepsHeldMessagesAndFailsOffers(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		peer, ctx := r.activeSender(), tp.Context(r)
		msgs := tp.Series(1, 2, 100, mib)
		small, _ := r.offer(peer, msgs[0])
		large, _ := r.offer(peer, msgs[1])
		require.NoError(r, second(large.Data(ctx)))
		offered, sent := r.offer(peer, msgs[1])
		waiting := tp.Blocked(r, func(ctx context.Context) error { return second(r.worker.RecvActive(ctx)) })

		require.NoError(r, r.context.Close())
		require.ErrorIs(r, tp.Await(r, waiting), ucp.ErrClosed)
		require.ErrorIs(r, second(offered.Data(ctx)), ucp.ErrClosed)
		require.ErrorIs(r, second(small.Sender()), ucp.ErrClosed)
		offered.Release()
		require.ErrorContains(r, tp.Await(r, sent), ucp.ErrPeerGone.Error())
		require.Equal(r, msgs, []tp.Msg{r.take(small), r.take(large)})
	})
}

func TestServerOutlivesClientsThatLeaveDuringItsReply(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		peer := tp.Start(r, r.setup)
		peer.EchoActive()
		segments := func() int {
			maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", peer.Pid()))
			require.NoError(r, err)
			return strings.Count(string(maps), " rw-s ")
		}
		before := segments()
		for i := range tp.Rounds(200) {
			w, err := r.context.NewWorker(r.setup.Worker)
			require.NoError(r, err)
			ep, err := w.Connect(peer.Address, ucp.EndpointConfig{})
			require.NoError(r, err)
			want := tp.Msg{Tag: ucp.Tag(i), Size: []int{8, 100 * kib}[i%2]}
			for range 2 {
				require.NoError(r, ep.SendActive(tp.Context(r), tp.Label(want, true), tp.Fill(want.Tag, make([]byte, want.Size))))
				m, err := w.RecvActive(tp.Context(r))
				require.NoError(r, err)
				require.Equal(r, want, r.take(m))
			}
			require.NoError(r, ep.SendActive(tp.Context(r), tp.Label(want, true), make([]byte, want.Size)))
			require.NoError(r, w.Close())
		}
		if r.transport == "sm" {
			tp.Eventually(r, tp.Patience, "the server lets go of its clients' memory", func() bool { return segments() < before+8 })
		}
	})
}
