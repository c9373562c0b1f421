package ucp_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestWorkerAcceptsAgainAfterRunningOutOfDescriptors(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Accept)
	r := newRig(t, "tcp")
	peer := tp.Start(t, tp.Setup{UCX: tp.Config("tcp")})
	peer.StartPool(rxpool.Config{})
	tp.Call[bool](peer.Process, "Squeeze", tp.Files)
	require.ErrorContains(t, tp.Await(t, tp.Go(peer.Process, "Connect", tp.Target{Address: r.worker.Address()}, new(bool))), "ulimit -n")
	ep, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{})
	require.NoError(t, err)
	sent := later(func() error { return ep.Send(tp.Context(t), 1, nil) })
	time.Sleep(200 * time.Millisecond) // its accept has failed by now, on a quiet machine
	tp.Call[bool](peer.Process, "Ease", -1)
	require.NoError(t, tp.Await(t, sent))
	require.Equal(t, []tp.Msg{{Tag: 1}}, peer.Receive(1))
}

func TestPoolLeavesMappingsForTheProcess(t *testing.T) {
	t.Parallel()
	tp.NeedsPlainBuild(t, tp.Mappings)
	if tp.RanApart(t) {
		return
	}
	r := newRig(t, tp.Transports()[0])
	for _, depth := range tp.Scaled([]int{40_000}, []int{40_000, 32_400}) {
		p, err := rxpool.New(r.worker, rxpool.Config{Depth: depth, MaxSize: 4 * mib})
		if err != nil {
			require.ErrorContains(t, err, string(tp.Mappings))
		}
		for range 2 {
			require.NoError(t, second(r.context.NewWorker(ucp.WorkerConfig{})))
		}
		if err == nil {
			require.NoError(t, p.Close())
		}
	}
}

// starve sends the worker more than it has shared memory for. UCX drops what it
// has no segment for, and only logs that.
// It gives a plain receive that was pending meanwhile.
func (r *rig) starve() *ucp.Receive {
	peer := tp.Sender(r, r.transport, r.worker)
	require.NoError(r, tp.Await(r, peer.Send(tp.Msg{Size: kib})))
	require.NoError(r, new(tp.Squeezer).Squeeze(tp.Segments, nil))
	pending, err := r.worker.StartRecv(ucp.Exact(1<<40), r.buffer(1), 0, 1) // keeps the worker going
	require.NoError(r, err)
	require.NoError(r, tp.Await(r, peer.Send(tp.Series(1, 2500, kib)...)))
	return pending
}

func TestMessagesThatUCXHadNoRoomForAreReported(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.EmptyPool)
	if tp.RanApart(t) {
		return
	}
	const want = "messages may have been dropped"
	r := (&rig{T: t, transport: "sysv"}).with(withInbox)
	pool, ctx := r.pool(), tp.Context(t)
	pending := r.starve()
	require.ErrorContains(t, second(r.worker.RecvActive(ctx)), want)
	var err error
	for err == nil {
		var m rxpool.Message
		m, err = pool.Recv(ctx)
		m.Release()
	}
	require.ErrorContains(t, err, want)

	late, err := r.worker.StartRecv(ucp.Exact(1<<41), r.buffer(1), 0, 1)
	require.NoError(t, err)
	_, _, err = r.worker.Probe(ucp.Exact(1 << 42))
	require.ErrorContains(t, err, want)
	for _, receive := range []*ucp.Receive{pending, late} {
		require.ErrorContains(t, second(receive.Wait(ctx)), want)
		require.True(t, receive.Cancel(), "it has stayed posted")
	}
}

func TestWorkerClosesWhileOutOfSharedMemory(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.EmptyPool)
	if tp.RanApart(t) {
		return
	}
	r := newRig(t, "sysv")
	r.starve()
	require.NoError(t, r.worker.Close())
}

func TestLargeSendNeedsNoMemory(t *testing.T) {
	t.Parallel()
	tp.NeedsPlainBuild(t, tp.AddressSpace)
	everywhere(t, func(r *rig) {
		pool, peer := r.pool(), tp.Sender(r, r.transport, r.worker)
		require.NoError(r, tp.Await(r, peer.Send(tp.Msg{})))
		tp.Call[bool](peer.Process, "Squeeze", tp.AddressSpace)
		tp.Call[bool](peer.Process, "Ease", 24)
		require.NoError(r, tp.Await(r, peer.Send(tp.Msg{Tag: 1, Size: 20 * mib})))
		for range 2 {
			m, err := pool.Recv(tp.Context(r))
			require.NoError(r, err)
			require.True(r, tp.Intact(m.Tag(), m.Bytes()))
			m.Release()
		}
	})
}

func TestSenderWaitsForALargeMessageToBeReceived(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{Linger: -1})
		r.wired(ep)
		before, b := tp.Resident(r, peer.Pid()), r.buffer(8*mib)
		var first ucp.Request
		for i := range 16 {
			request, err := ep.StartSend(1, b, 0, 8*mib)
			require.NoError(r, err)
			if i == 0 {
				first = request
			}
		}
		require.Error(r, first.Wait(tp.Within(r, 500*time.Millisecond)))
		require.Less(r, tp.Resident(r, peer.Pid())-before, 32*mib)
	})
}

func TestSenderGivesBackTheMemoryOfABurst(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		if tp.MeasuredApart(r.T) {
			return
		}
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.StartPool(rxpool.Config{})
		r.wired(ep)
		before, b := tp.Settled(r), r.buffer(kib)
		burst := func() {
			for range 30_000 {
				if _, err := ep.StartSend(1, b, 0, kib); err != nil {
					r.Fatal(err)
				}
			}
		}
		burst()
		amidst, err := r.worker.StartRecv(ucp.Exact(7), r.buffer(8), 0, 8) // outlives the ops around it
		require.NoError(r, err)
		burst()
		peer.Sink()
		require.NoError(r, ep.Flush(tp.Context(r)))
		tp.Eventually(r, tp.Promised(10*time.Second), "memory is back", func() bool {
			time.Sleep(100 * time.Millisecond)
			return tp.Settled(r)-before < 12*mib
		})
		r.send(ep, tp.Series(0, 3, 8, mib)...)
		tp.Sender(r, r.transport, r.worker).Send(tp.Msg{Tag: 7, Size: 8})
		require.NoError(r, second(amidst.Wait(tp.Context(r))))
	})
}

func TestCutCableShowsButNoOtherSilence(t *testing.T) {
	t.Parallel()
	const limit = 15 * time.Second
	// start gives endpoints to an idle peer, a stopped one and a full one; to the last two, the window is closed.
	start := func(t *testing.T) (endpoints []*ucp.Endpoint) {
		r := newRig(t, "tcp")
		for _, state := range []string{"idle", "stopped", "full"} {
			peer, ep := r.receiver(ucp.EndpointConfig{Linger: -1})
			peer.StartPool(rxpool.Config{Depth: 1})
			r.wired(ep)
			if state == "stopped" {
				peer.Signal(syscall.SIGSTOP)
			}
			for b, i := r.buffer(4*kib), 0; state != "idle" && i < 4000; i++ {
				require.NoError(t, second(ep.StartSend(1, b, 0, 4*kib)))
			}
			endpoints = append(endpoints, ep)
		}
		return endpoints
	}
	t.Run("whole", func(t *testing.T) {
		t.Parallel()
		endpoints := start(t)
		time.Sleep(tp.Scaled(12*time.Second, 3*limit))
		for _, ep := range endpoints {
			require.NoError(t, ep.Err())
		}
	})
	t.Run("cut", func(t *testing.T) {
		t.Parallel()
		if tp.RanApart(t) {
			return
		}
		full := newRig(t, "tcp") // and so making no progress
		pool, sender := full.pool(), tp.Sender(t, "tcp", full.worker)
		fromFull, err := full.worker.Connect(sender.Address, ucp.EndpointConfig{})
		require.NoError(t, err)
		full.wired(fromFull)
		require.NoError(t, tp.Await(t, sender.Send(tp.Series(0, 40, 8)...)))
		tp.Eventually(t, tp.Patience, "the pool is full", func() bool { return pool.Stats().Posted == 0 })
		endpoints := append(start(t), fromFull)

		tp.Shell(t, "ip link set lo down")
		cut := time.Now()
		for _, ep := range endpoints {
			tp.Await(t, ep.Done())
			require.ErrorIs(t, ep.Err(), ucp.ErrPeerGone)
		}
		require.ErrorContains(t, endpoints[0].Err(), "check the cable")
		require.Less(t, time.Since(cut), tp.Promised(limit))
	})
}

func TestLoopOutlivesAWorkerThatIsBusy(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		busy, err := r.context.NewWorker(ucp.WorkerConfig{})
		require.NoError(r, err)
		pool, toBusy, toOther := r.pool(), tp.Sender(r, r.transport, busy), tp.Sender(r, r.transport, r.worker)
		require.NoError(r, tp.Await(r, toBusy.Send(tp.Msg{})))
		defer ucp.Occupy(busy)()
		require.NoError(r, tp.Await(r, toBusy.Send(tp.Msg{})))
		time.Sleep(20 * time.Millisecond) // the loop has come to it
		toOther.Send(tp.Msg{})
		tp.Eventually(r, tp.Patience, "the other worker is served", func() bool { return pool.Stats().Queued == 1 })
	})
}
