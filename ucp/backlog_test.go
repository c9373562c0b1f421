package ucp_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	defaultBacklog = 32 * mib
	// aWindow is the most that one sender's window takes in UCX's buffers.
	aWindow = 4 * 3 * mib
	// goHeap covers a process's lists of the test's messages, and their garbage.
	goHeap = 8 * mib
	// flood is a number of messages of 1 KiB that would take several times the default backlog.
	flood = 30_000
)

// onEachRoute gives f a worker in this process.
func onEachRoute(t *testing.T, cfg ucp.WorkerConfig, f func(*rig, tp.Route)) {
	t.Parallel()
	tp.EachRoute(t, func(t *testing.T, route tp.Route) {
		f((&rig{T: t, transport: route.Transport}).with(func(s *tp.Setup) { *s = tp.Setup{UCX: route.UCX, Worker: cfg} }), route)
	})
}

func (r *rig) connect(to *tp.Peer, cfg ucp.EndpointConfig) *ucp.Endpoint {
	r.Helper()
	ep, err := r.worker.Connect(to.Address, cfg)
	require.NoError(r, err)
	return ep
}

func TestServerThatAnswersStaysWithinItsBacklog(t *testing.T) {
	for name, stopped := range map[string]bool{"a client is stopped": true, "a client never reads": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tp.NeedsFix(t, ucxfix.Backlog)
			tp.EachRoute(t, func(t *testing.T, route tp.Route) {
				server := route.Start(t, ucp.WorkerConfig{})
				client := route.Sender(t, server.Address)
				server.Connect(tp.Target{Address: client.Address})
				server.StartPool(rxpool.Config{Ordered: true})
				server.Echo() // to client, whoever asks
				client.StartPool(rxpool.Config{Ordered: true})
				require.NoError(t, tp.Await(t, client.Send(tp.Msg{Size: kib})))
				client.Receive(1)

				asker := client
				if stopped {
					asker = route.Sender(t, server.Address)
					client.Freeze()
				}
				limit := defaultBacklog + aWindow + goHeap
				if route.Transport == "sm" {
					limit *= 2 // what a process has written into its peer's memory counts as its own too
				}
				checkServer, checkClient := tp.Growth(t, server.Pid(), limit), tp.Growth(t, client.Pid(), limit)
				msgs := tp.Series(1, flood, kib)
				sent := asker.Send(msgs...)
				tp.HeldBack(t, flood, asker.Sent)
				checkServer()
				checkClient()

				client.Signal(syscall.SIGCONT)
				require.Equal(t, msgs, client.Receive(flood))
				require.NoError(t, tp.Await(t, sent))
			})
		})
	}
}

func TestSlowPlainReceivesLoseNothing(t *testing.T) {
	tp.NeedsFix(t, ucxfix.Backlog)
	onEachRoute(t, ucp.WorkerConfig{}, func(r *rig, route tp.Route) {
		require.NoError(r, os.WriteFile("/proc/sys/kernel/shmmni", []byte("32"), 0))
		peer, b, ctx := route.Sender(r, r.worker.Address()), r.buffer(kib), tp.Context(r)
		msgs := tp.Series(0, flood, kib)
		peer.Send(msgs[0])
		received := 0
		receiveOne := func() {
			receive, err := r.worker.StartRecv(ucp.Filter{}, b, 0, kib)
			require.NoError(r, err)
			info, err := receive.Wait(ctx)
			if err != nil || info != msgs[received] || !tp.Intact(info.Tag, b.Bytes()) {
				r.Fatalf("message %d: %v, %v", received, info, err)
			}
			received++
		}
		receiveOne()
		check := tp.Growth(r, os.Getpid(), defaultBacklog+aWindow+goHeap)
		sent := peer.Send(msgs[1:]...)
		for range tp.Scaled(500, 4000) {
			time.Sleep(time.Millisecond)
			receiveOne()
		}
		require.Less(r, peer.Sent(), flood, "the sender was never held back")
		check()
		for received < flood {
			receiveOne()
		}
		require.NoError(r, tp.Await(r, sent))
	})
}

func TestUnwantedTagHoldsNobodyBack(t *testing.T) {
	const stray = 1 << 63
	onEachRoute(t, ucp.WorkerConfig{}, func(r *rig, route tp.Route) {
		pool, err := rxpool.New(r.worker, rxpool.Config{Filter: ucp.Filter{Mask: stray}})
		require.NoError(r, err)
		peer, ctx := route.Sender(r, r.worker.Address()), tp.Context(r)
		require.NoError(r, tp.Await(r, peer.Send(tp.Msg{Tag: stray, Size: kib})))
		peer.Go(tp.Job{Msgs: tp.Series(0, 100, 8, 3*kib), Forever: true})
		for range tp.Scaled(60_000, 2_000_000) {
			m, err := pool.Recv(ctx)
			if err != nil {
				r.Fatal(err)
			}
			m.Release()
		}
		info, found, err := r.worker.Probe(ucp.Exact(stray))
		require.NoError(r, err)
		require.True(r, found)
		require.Equal(r, tp.Msg{Tag: stray, Size: kib}, info)
	})
}

// Messages of every protocol wait side by side, and leave in another order than they came.
// If the count gave back less than it took, the rounds would come to a halt.
func TestBacklogIsGivenBackInAnyOrder(t *testing.T) {
	tp.NeedsFix(t, ucxfix.Backlog)
	onEachRoute(t, ucp.WorkerConfig{MaxBacklog: 8 * mib}, func(r *rig, route tp.Route) {
		peer, b, ctx := route.Sender(r, r.worker.Address()), r.buffer(mib), tp.Context(r)
		require.NoError(r, tp.Await(r, peer.Send(tp.Msg{Tag: 1 << 63}))) // so that the list is never empty
		for round := range ucp.Tag(tp.Scaled(12, 200)) {
			msgs := tp.Series(round<<16, 48, 0, 70, 100, 5*kib, 20*kib, 100*kib, 250*kib, mib)
			sent := peer.Go(tp.Job{Msgs: msgs, Pipelined: true})
			for i := range msgs {
				want := msgs[(len(msgs)-1+i*7)%len(msgs)]
				receive, err := r.worker.StartRecv(ucp.Exact(want.Tag), b, 0, mib)
				require.NoError(r, err)
				got, err := receive.Wait(ctx)
				require.NoError(r, err)
				require.True(r, got == want && tp.Intact(got.Tag, b.Bytes()[:got.Size]))
			}
			require.NoError(r, tp.Await(r, sent))
		}
	})
}

// holdBack sends to a peer that receives nothing, until a send cannot start. It gives all that will arrive.
func (r *rig) holdBack(ep *ucp.Endpoint) (msgs []tp.Msg) {
	r.Helper()
	p := make([]byte, kib)
	for tag := range ucp.Tag(flood) {
		msgs = append(msgs, tp.Msg{Tag: tag, Size: kib})
		ctx, cancel := context.WithTimeout(context.Background(), tp.Slowed(100*time.Millisecond))
		err := ep.Send(ctx, tag, tp.Fill(tag, p))
		cancel()
		if err == nil {
			continue
		}
		if !errors.Is(err, ucp.ErrInFlight) { // ctx ended before the send began
			require.ErrorIs(r, err, context.DeadlineExceeded)
			msgs = msgs[:len(msgs)-1]
		} else if strings.Contains(err.Error(), "MaxBacklog") {
			return msgs
		}
	}
	require.FailNow(r, "the sender was never held back")
	return nil
}

func TestSendThatIsHeldBackEndsLikeAnyOther(t *testing.T) {
	tp.NeedsFix(t, ucxfix.Backlog)
	onEachRoute(t, ucp.WorkerConfig{}, func(r *rig, route tp.Route) {
		full := func() (*tp.Peer, *ucp.Endpoint, []tp.Msg, ucp.Request) {
			peer := route.Start(r, ucp.WorkerConfig{MaxBacklog: 1})
			ep := r.connect(peer, ucp.EndpointConfig{Linger: 50 * time.Millisecond})
			msgs, b := r.holdBack(ep), r.buffer(mib)
			last := tp.Msg{Tag: flood, Size: len(tp.Fill(flood, b.Bytes()))}
			request, err := ep.StartSend(last.Tag, b, 0, last.Size)
			require.NoError(r, err)
			return peer, ep, append(msgs, last), request
		}

		peer, ep, msgs, request := full()
		peer.StartPool(rxpool.Config{Ordered: true})
		require.Equal(r, msgs, peer.Receive(len(msgs)), "cancelled or not, all arrive in order")
		require.NoError(r, ep.Flush(tp.Context(r)))
		require.NoError(r, request.Wait(tp.Context(r)))

		_, ep, _, request = full()
		require.ErrorContains(r, ep.Close(), "some may be lost")
		require.ErrorIs(r, request.Wait(tp.Context(r)), ucp.ErrClosed)

		peer, _, _, request = full()
		peer.Reap()
		require.ErrorIs(r, request.Wait(tp.Context(r)), ucp.ErrPeerGone)
	})
}

func TestSendersThatComeAndGoAreHeldBackToo(t *testing.T) {
	tp.NeedsFix(t, ucxfix.Backlog)
	onEachRoute(t, ucp.WorkerConfig{}, func(r *rig, route tp.Route) {
		const senders = 40
		server, msgs := route.Start(r, ucp.WorkerConfig{MaxBacklog: mib}), tp.Series(0, 100, kib) // far less than a window
		var served atomic.Int64
		visit := func() error {
			w, err := r.context.NewWorker(ucp.WorkerConfig{})
			if err != nil {
				return err
			}
			ep, err := w.Connect(server.Address, ucp.EndpointConfig{Linger: tp.Patience})
			for i := 0; i < len(msgs) && err == nil; i++ {
				err = ep.Send(r.Context(), msgs[i].Tag, tp.Fill(msgs[i].Tag, make([]byte, kib)))
			}
			served.Add(1)
			return errors.Join(err, w.Close())
		}
		sent := later(func() (err error) {
			for i := 0; i < senders && err == nil; i++ {
				err = visit()
			}
			return err
		})
		tp.HeldBack(r, senders, func() int { return int(served.Load()) })
		server.StartPool(rxpool.Config{})
		server.Receive(senders * len(msgs))
		require.NoError(r, tp.Await(r, sent))
	})
}

func TestWaitBehindAFullBacklogNamesIt(t *testing.T) {
	tp.NeedsFix(t, ucxfix.Backlog)
	onEachRoute(t, ucp.WorkerConfig{MaxBacklog: mib}, func(r *rig, route tp.Route) {
		require.ErrorContains(r, second(r.context.NewWorker(ucp.WorkerConfig{MaxBacklog: -1})), "MaxBacklog is -1")
		pool, err := rxpool.New(r.worker, rxpool.Config{Filter: ucp.Exact(1 << 63)})
		require.NoError(r, err)
		receive, err := r.worker.StartRecv(ucp.Exact(1<<62), r.buffer(1), 0, 1)
		require.NoError(r, err)
		route.Sender(r, r.worker.Address()).Send(tp.Series(0, flood, kib)...)
		tp.Eventually(r, tp.Patience, "the pool names it", func() bool {
			_, err := pool.Recv(tp.Impatient(r))
			require.ErrorIs(r, err, context.DeadlineExceeded)
			return strings.Contains(err.Error(), "MaxBacklog")
		})
		require.ErrorContains(r, second(receive.Wait(tp.Impatient(r))), "MaxBacklog")
	})
}

// UCX hands a worker's messages to itself over within the send.
func TestWorkerThatSendsToItselfIsHeldBackToo(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Backlog)
	if tp.RanWithDefaults(t) {
		return
	}
	r := (&rig{T: t}).with(func(s *tp.Setup) { *s = tp.Setup{Worker: ucp.WorkerConfig{MaxBacklog: mib}} })
	ep, err := r.worker.Connect(r.worker.Address(), ucp.EndpointConfig{})
	require.NoError(t, err)
	msgs, pool := r.holdBack(ep), r.pool()
	for _, want := range msgs {
		m, err := pool.Recv(tp.Context(t))
		require.NoError(t, err)
		require.Equal(t, want.Tag, m.Tag())
		m.Release()
	}
}

// Without failure detection an endpoint outlives its partner, on which the grants came.
func TestSenderGoesOnAfterItsPartnerHasClosed(t *testing.T) {
	onEachRoute(t, ucp.WorkerConfig{}, func(r *rig, route tp.Route) {
		none := ucp.EndpointConfig{NoFailureDetection: true}
		peer := route.Start(r, ucp.WorkerConfig{})
		ep, pool, ctx := r.connect(peer, none), r.pool(), tp.Context(r)
		r.wired(ep)
		peer.Connect(tp.Target{Address: r.worker.Address(), Endpoint: none})
		var received atomic.Int64
		go func() {
			_ = pool.Serve(ctx, 1, func(_ rxpool.Message, err error) error { received.Add(1); return err })
		}()
		const count = 4000 // over a window
		require.NoError(r, tp.Await(r, peer.Send(tp.Series(0, count, kib)...)))
		require.NoError(r, ep.Close())
		if err := tp.Await(r, peer.Send(tp.Series(0, count, kib)...)); err != nil {
			require.NotEqual(r, "sm", r.transport, err) // a connection may close with the partner
			return
		}
		tp.Eventually(r, tp.Patience, "all have arrived", func() bool { return received.Load() == 2*count })
	})
}
