package ucp_test

import (
	"bytes"
	"context"
	"errors"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

func withInbox(s *tp.Setup) { s.Worker.ActiveMessages = true }

func sendActive(ep *ucp.Endpoint, size int) func(context.Context) error {
	return func(ctx context.Context) error { return ep.SendActive(ctx, ucp.Active{ID: 2}, make([]byte, size)) }
}

func (r *rig) recvActive() ucp.ActiveMessage {
	r.Helper()
	m, err := r.worker.RecvActive(tp.Context(r))
	require.NoError(r, err)
	r.Cleanup(m.Release)
	return m
}

// take checks m's data, and releases it.
func (r *rig) take(m ucp.ActiveMessage) tp.Msg {
	r.Helper()
	defer m.Release()
	data, err := m.Data(tp.Context(r))
	require.NoError(r, err)
	return r.describe(m, data)
}

func (r *rig) describe(m ucp.ActiveMessage, data []byte) tp.Msg {
	r.Helper()
	got, err := tp.Describe(m, data)
	require.NoError(r, err)
	return got
}

// activeSender starts a peer with an endpoint to the rig's worker, which has none back.
func (r *rig) activeSender() *tp.Peer {
	peer := tp.Start(r, r.setup)
	peer.Connect(tp.Target{Address: r.worker.Address(), Endpoint: ucp.EndpointConfig{Linger: tp.Patience}})
	return peer
}

// The peer replies on an endpoint that UCX lends it.
func TestActiveMessagesOfEverySizeComeBack(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		for _, cfg := range errorModes {
			peer, ep := r.receiver(cfg)
			peer.EchoActive()
			for _, b := range []*ucp.Buffer{r.buffer(mib + 9), r.register(make([]byte, mib+9))} {
				for _, want := range tp.Series(65530, len(edgeSizes), edgeSizes...) { // the ids go past 0 and 1
					p := tp.Fill(want.Tag, b.Bytes()[:want.Size])
					require.NoError(r, ep.SendActive(tp.Context(r), tp.Label(want, true), bytes.Clone(p)))
					require.Equal(r, want, r.take(r.recvActive()))

					r.wait(ep.StartSendActive(tp.Label(want, true), b, 0, want.Size))
					m := r.recvActive()
					require.NoError(r, m.ReadInto(tp.Context(r), b, 8))
					require.Equal(r, want, r.describe(m, b.Bytes()[8:8+want.Size]))
					m.Release()
				}
			}
			require.NoError(r, ep.Close())
		}
	})
}

func TestHeadersUpToTheLimitArrive(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.EchoActive()
		header := tp.Fill(1, make([]byte, 16*kib))
		limit := sort.Search(len(header), func(n int) bool {
			return ep.SendActive(tp.Context(r), ucp.Active{Header: header[:n]}, nil) != nil
		}) - 1
		require.Greater(r, limit, 800)
		tooLong := ucp.Active{Header: header[:limit+1]}
		require.ErrorContains(r, ep.SendActive(tp.Context(r), tooLong, nil), "send the rest as data")
		require.ErrorContains(r, second(ep.StartSendActive(tooLong, r.buffer(1), 0, 1)), "send the rest as data")

		for _, n := range []int{0, limit - 1, limit} {
			for _, size := range []int{0, 1, 2, limit, 100 * kib} {
				sent := bytes.Clone(header[:n])
				require.NoError(r, ep.SendActive(tp.Context(r), ucp.Active{ID: 1, Header: sent, Reply: true}, make([]byte, size)))
				clear(sent)
				m := r.recvActive()
				require.Equal(r, header[:n], m.Header())
				require.Equal(r, size, m.Size())
				m.Release()
			}
		}
	})
}

func TestDataThatCannotBeTakenStaysOnOffer(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		peer, ctx := r.activeSender(), tp.Context(r)
		closed := r.buffer(mib)
		require.NoError(r, closed.Close())
		for _, want := range tp.Series(1, 2, 100, 100*kib) {
			sent := peer.Go(tp.Job{Msgs: []tp.Msg{want}, Active: true})
			m, b := r.recvActive(), r.buffer(want.Size)
			require.ErrorContains(r, m.ReadInto(ctx, r.buffer(want.Size-1), 0), "outside the buffer")
			require.ErrorContains(r, m.ReadInto(ctx, b, 1), "outside the buffer")
			require.ErrorContains(r, m.ReadInto(ctx, nil, 0), "nil")
			require.ErrorIs(r, m.ReadInto(ctx, closed, 0), ucp.ErrClosed)
			require.ErrorContains(r, m.ReadInto(ctx, r.register(tp.ReadOnlyFile(r, 0, mib)), 0), "read-only")
			require.ErrorContains(r, second(m.Sender()), "Active.Reply")

			require.NoError(r, second(m.Data(ctx)))
			require.NoError(r, m.ReadInto(ctx, b, 0))
			require.Equal(r, want, r.describe(m, b.Bytes()))
			require.NoError(r, tp.Await(r, sent))

			m.Release()
			m.Release()
			require.ErrorContains(r, second(m.Data(ctx)), "released")
			require.ErrorContains(r, m.ReadInto(ctx, b, 0), "released")
			require.Panics(r, func() { m.Header() })
		}
	})
}

func TestRefusedDataEndsItsSend(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		other := r.with(withInbox)
		ep, err := other.worker.Connect(r.worker.Address(), ucp.EndpointConfig{})
		require.NoError(r, err)
		const size = 64*mib + 1
		request, err := ep.StartSendActive(ucp.Active{}, other.buffer(size), 0, size)
		require.NoError(r, err)
		m := r.recvActive()
		require.ErrorContains(r, second(m.Data(tp.Context(r))), "use ReadInto")
		require.ErrorIs(r, request.Wait(tp.Impatient(r)), context.DeadlineExceeded)
		m.Release()
		require.NoError(r, request.Wait(tp.Context(r)))
		require.NoError(r, sendActive(ep, 1)(tp.Context(r)))
		require.Equal(r, 1, r.recvActive().Size())
	})
}

func TestSlowReceiverHoldsActiveSendersBack(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		const size = 800 // in one segment on every transport
		peer := r.activeSender()
		done := peer.Go(tp.Job{Msgs: tp.Series(0, 1, size), Active: true, Forever: true})
		sent := 0
		tp.Eventually(r, tp.Patience, "the sender stops", func() bool {
			before := sent
			time.Sleep(100 * time.Millisecond)
			sent = peer.Sent()
			return sent > 0 && sent == before
		})
		require.Less(r, sent*size, 32*mib) // most of it in TCP's buffers
		peer.Halt()
		for tag := range ucp.Tag(sent + 1) {
			m, err := r.worker.RecvActive(tp.Context(r))
			require.NoError(r, err)
			require.Equal(r, tp.Msg{Tag: tag, Size: size}, r.take(m))
		}
		require.NoError(r, tp.Await(r, done))
	})
}

// A goodbye between ucxrx workers is an active message too.
func TestActiveMessagesOutliveTheirSender(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		msgs := tp.Series(0, 80, 0, 100, 800) // more than the inbox takes
		for range 2 {
			peer := r.activeSender()
			require.NoError(r, tp.Await(r, peer.Go(tp.Job{Msgs: msgs, Active: true})))
			closed := later(peer.Close)
			for _, want := range msgs {
				require.Equal(r, want, r.take(r.recvActive()))
			}
			require.NoError(r, tp.Await(r, closed))
		}
	})
}

func TestManyGoroutinesShareAnInbox(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		const receivers, each = 4, 25
		msgs, got := tp.Series(0, receivers*each, 8, 20*kib, 800), make(chan tp.Msg, receivers*each)
		var results []<-chan error
		for range receivers {
			results = append(results, tp.Blocked(r, func(ctx context.Context) error {
				for range each {
					m, err := r.worker.RecvActive(ctx)
					if err != nil {
						return err
					}
					data, _ := m.Data(ctx)
					described, _ := tp.Describe(m, data)
					got <- described
					m.Release()
				}
				return nil
			}))
		}
		results = append(results, r.activeSender().Go(tp.Job{Msgs: msgs, Active: true}))
		for _, result := range results {
			require.NoError(r, tp.Await(r, result))
		}
		var all []tp.Msg
		for range msgs {
			all = append(all, <-got)
		}
		require.ElementsMatch(r, msgs, all)
	})
}

func TestActiveMessagesNeedAnInbox(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		plain, ctx := newRig(r.T, r.transport), tp.Context(r)
		require.ErrorContains(r, second(plain.worker.RecvActive(ctx)), "WorkerConfig.ActiveMessages")
		_, toPlain := plain.receiver(ucp.EndpointConfig{})
		require.ErrorContains(r, sendActive(toPlain, 1)(ctx), "set WorkerConfig.ActiveMessages there")

		ep, err := plain.worker.Connect(r.worker.Address(), ucp.EndpointConfig{})
		require.NoError(r, err)
		require.ErrorContains(r, ep.SendActive(ctx, ucp.Active{Reply: true}, nil), "nor their replies")
		require.NoError(r, sendActive(ep, 1)(ctx))
		require.Equal(r, 1, r.recvActive().Size())

		var zero ucp.ActiveMessage
		zero.Release()
		require.Empty(r, zero.Header())
		require.ErrorContains(r, second(zero.Data(ctx)), "zero value")
	})
}

func TestActiveMessagesAllocateNothing(t *testing.T) {
	everywhereWith(t, withInbox, func(r *rig) {
		if tp.MeasuredApart(r.T) {
			return
		}
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.EchoActive()
		ctx, a, b := tp.Context(r), ucp.Active{Header: []byte("header"), Reply: true}, r.buffer(64*kib)
		for _, size := range []int{8, 4 * kib, 64 * kib} {
			p := make([]byte, size)
			require.Zero(r, tp.AllocsPerRun(50, func() {
				sendErr := ep.SendActive(ctx, a, p)
				m, _ := r.worker.RecvActive(ctx)
				_, dataErr := m.Data(ctx)
				m.Release()
				_, startErr := ep.StartSendActive(a, b, 0, size)
				m, _ = r.worker.RecvActive(ctx)
				readErr := m.ReadInto(ctx, b, 0)
				m.Release()
				require.NoError(r, errors.Join(sendErr, dataErr, startErr, readErr))
			}), size)
		}
	})
}
