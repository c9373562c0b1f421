package ucp_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// closeUnderLoad has 32 goroutines exchange messages with an echoing peer,
// while another closes the pool, the worker or the context.
func closeUnderLoad(t *testing.T, transport string, peer *tp.Peer, round int, after time.Duration) {
	c, err := ucp.NewContext(tp.Config(transport))
	require.NoError(t, err)
	w, err := c.NewWorker(ucp.WorkerConfig{})
	require.NoError(t, err)
	pool, err := rxpool.New(w, rxpool.Config{Mode: rxpool.Mode(round / 3 % 3), MaxSize: mib})
	require.NoError(t, err)
	b, err := c.NewBuffer(mib)
	require.NoError(t, err)
	peer.Connect(tp.Target{Address: w.Address(), Endpoint: ucp.EndpointConfig{Linger: -1}})
	peer.Go(tp.Job{Msgs: tp.Series(0, 3, 8, 100*kib, 3000), Forever: true})
	ep, err := w.Connect(peer.Address, ucp.EndpointConfig{Linger: 20 * time.Millisecond})
	require.NoError(t, err)

	ctx, p := tp.Context(t), make([]byte, 100*kib)
	steps := []func() error{
		func() error { return ep.Send(ctx, 1, p[:8]) },
		func() error { return ep.Send(ctx, 2, p) },
		func() error {
			request, err := ep.StartSend(3, b, 0, len(p))
			return errors.Join(err, request.Wait(ctx))
		},
		func() error { return ep.Flush(ctx) },
		func() error {
			m, err := pool.Recv(ctx)
			defer m.Release()
			if err == nil && !tp.Intact(m.Tag(), m.Bytes()) {
				return errors.New("wrong bytes")
			}
			return err
		},
		func() error { m, _, err := pool.TryRecv(); m.Release(); pool.Stats(); return err },
	}
	var results []<-chan error
	for i := range 32 {
		results = append(results, later(func() (err error) {
			for err == nil || errors.As(err, new(*rxpool.LostError)) {
				err = errors.Join(steps[i%len(steps)](), ctx.Err())
			}
			return err
		}))
	}
	time.Sleep(after)
	closeIt := []func() error{pool.Close, w.Close, c.Close}[round%3]
	twin := later(closeIt)
	_ = closeIt() // sends may not have left within so short a Linger
	_ = tp.Await(t, twin)
	require.NoError(t, closeIt())
	_ = c.Close()
	for _, result := range results {
		if err := tp.Await(t, result); !errors.Is(err, ucp.ErrPeerGone) {
			require.ErrorIs(t, err, ucp.ErrClosed)
		}
	}
	require.NoError(t, b.Close())
}

// How smaps shows what UCX and the pools map.
const (
	segments     = `/SYSV|/dev/shm/`
	reservations = `^VmFlags:.* nr .*nh`
)

func mappings(t *testing.T, pid int, kinds ...string) int {
	smaps, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps", pid))
	require.NoError(t, err)
	return len(regexp.MustCompile("(?m)"+strings.Join(kinds, "|")).FindAll(smaps, -1))
}

func TestCloseBesideEverythingLeaksNothing(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.WireUp)
	tp.EachTransport(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		peer := tp.Start(t, tp.Setup{UCX: tp.Config(transport)})
		peer.StartPool(rxpool.Config{StallTime: 50 * time.Millisecond})
		peer.Sink()
		shmFiles := func() int {
			files, err := os.ReadDir("/dev/shm")
			require.NoError(t, err)
			return len(files)
		}
		closeUnderLoad(t, transport, peer, 0, 0) // starts UCX's and Go's own threads
		fds, maps, files := tp.Descriptors(t, os.Getpid()), mappings(t, os.Getpid(), segments, reservations), shmFiles()
		random := rand.New(rand.NewPCG(7, 7))
		for round := range tp.Rounds(500) {
			closeUnderLoad(t, transport, peer, round, time.Duration(random.IntN(8000))*time.Microsecond)
		}
		require.ElementsMatch(t, fds, tp.Descriptors(t, os.Getpid()))
		require.Equal(t, maps, mappings(t, os.Getpid(), segments, reservations))
		// Any process that is making a worker has a file there for a moment.
		tp.Eventually(t, tp.Patience, "no new file in /dev/shm", func() bool { return shmFiles() <= files })
	})
}

func TestReceiverForgetsClosedWorkersOfALivingProcess(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer := tp.Start(r, tp.Setup{UCX: tp.Config(r.transport)})
		peer.StartPool(rxpool.Config{})
		// Not the pool's reservations: RDMA splits each in two when it first receives into it.
		held := func() int {
			return mappings(r.T, peer.Pid(), segments) + len(tp.Descriptors(r, peer.Pid())) + r.queuePairs(peer.Pid())
		}
		before := held()
		for range 10 {
			w, err := r.context.NewWorker(ucp.WorkerConfig{})
			require.NoError(r, err)
			ep, err := w.Connect(peer.Address, ucp.EndpointConfig{Linger: tp.Patience})
			require.NoError(r, err)
			msgs := tp.Series(0, 2, 8, mib)
			r.send(ep, msgs...)
			require.NoError(r, w.Close())
			require.Equal(r, msgs, peer.Receive(2))
		}
		tp.Eventually(r, tp.Promised(10*time.Second), "the peer has let go", func() bool { return held() <= before+1 }) // its keepalive timer
	})
}

func TestEverythingRefusesAfterClose(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Keepalive)
	r := newRig(t, tp.Transports()[0])
	peer, ep := r.receiver(ucp.EndpointConfig{})
	b, ctx := r.buffer(8), tp.Context(t)
	require.NoError(t, r.context.Close())
	b.Bytes()[7] = 1 // still mapped

	for name, err := range map[string]error{
		"NewWorker": second(r.context.NewWorker(ucp.WorkerConfig{})),
		"NewBuffer": second(r.context.NewBuffer(1)),
		"Connect":   second(r.worker.Connect(peer.Address, ucp.EndpointConfig{})),
		"StartRecv": second(r.worker.StartRecv(ucp.Filter{}, b, 0, 1)),
		"StartSend": second(ep.StartSend(0, b, 0, 1)),
		"SendBatch": second(ep.SendBatch(ctx, []ucp.Outgoing{{}})),
		"Send":      ep.Send(ctx, 0, nil),
		"Flush":     ep.Flush(ctx),
	} {
		require.ErrorIs(t, err, ucp.ErrClosed, name)
	}
	_, _, err := r.worker.Probe(ucp.Filter{})
	require.ErrorIs(t, err, ucp.ErrClosed)
}

func second[T any](_ T, err error) error { return err }

// Ending an endpoint that has a flush pending makes progress, which may complete a message.
func TestMessageThatCompletesInACloseIsDelivered(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Assertions)
	everywhere(t, func(r *rig) {
		silent, sender := tp.Start(r, tp.Setup{UCX: tp.Config(r.transport)}), tp.Sender(r, r.transport, r.worker)
		silent.Signal(syscall.SIGSTOP)
		sender.Go(tp.Job{Msgs: tp.Series(0, 1, 8), Forever: true})
		next := ucp.Tag(0)
		for range tp.Rounds(200) {
			pool, err := rxpool.New(r.worker, rxpool.Config{Ordered: true, Depth: 256, MaxSize: kib})
			require.NoError(r, err)
			ep, err := r.worker.Connect(silent.Address, ucp.EndpointConfig{Linger: -1, ConnectTimeout: 100 * time.Microsecond})
			require.NoError(r, err)
			tp.Await(r, ep.Done())
			pool.Drain()
			m, err := pool.Recv(tp.Context(r))
			for ; err == nil; m, err = pool.Recv(tp.Context(r)) {
				require.Equal(r, next, m.Tag())
				next++
				m.Release()
			}
			require.ErrorIs(r, err, io.EOF)
			require.NoError(r, pool.Close())
			require.Zero(r, pool.Stats().Dropped)
		}
	})
}
