package ucp_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

const noTakeoverVar = "UCXRX_TEST_NO_TAKEOVER"

func init() {
	if os.Getenv(noTakeoverVar) != "" {
		ucp.WithoutTakeover()
	}
}

// echoing connects to a peer that sends every message back, and returns one round trip.
func (r *rig) echoing(setup tp.Setup) (*tp.Peer, func(ctx context.Context, tag ucp.Tag, p []byte)) {
	peer := tp.Start(r, setup)
	peer.Connect(tp.Target{Address: r.worker.Address()})
	peer.StartPool(rxpool.Config{})
	peer.Echo()
	pool := r.pool()
	ep, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{})
	require.NoError(r, err)
	return peer, func(ctx context.Context, tag ucp.Tag, p []byte) {
		require.NoError(r, ep.Send(ctx, tag, tp.Fill(tag, p)))
		m, err := pool.Recv(ctx)
		require.NoError(r, err, "exchange %d", tag)
		require.True(r, m.Tag() == tag && len(m.Bytes()) == len(p) && tp.Intact(tag, m.Bytes()))
		m.Release()
	}
}

func TestIdleProgramSleeps(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, exchange := r.echoing(tp.Setup{UCX: tp.Config(r.transport)})
		exchange(tp.Context(r), 1, make([]byte, 8))
		time.Sleep(100 * time.Millisecond) // far longer than it spins
		if tp.Full() {
			require.Less(r, tp.CPUShare(r, peer.Pid(), 2*time.Second), 0.01)
		}
		exchange(tp.Within(r, tp.Promised(time.Second)), 2, make([]byte, 8))
	})
}

// With keepalive and the takeover timer off at both ends, a lost wake-up is a hang.
func TestNoWakeUpIsLost(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		require.NoError(t, os.Setenv(noTakeoverVar, "1"))
		ucp.WithoutTakeover()
		setup := tp.Setup{UCX: tp.Config(transport), Worker: ucp.WorkerConfig{Spin: -1}}
		setup.UCX.Settings = map[string]string{"KEEPALIVE_INTERVAL": "inf"}
		r := &rig{T: t}
		r.context, r.worker = tp.Open(t, setup.UCX, setup.Worker)
		_, exchange := r.echoing(setup)
		random, p := rand.New(rand.NewPCG(2, 2)), make([]byte, 8)
		for i := range tp.Rounds(100_000) {
			for end := time.Now().Add(time.Duration(random.IntN(40_000))); time.Now().Before(end); {
				runtime.Gosched()
			}
			ctx, cancel := context.WithTimeout(context.Background(), tp.Patience)
			exchange(ctx, ucp.Tag(i), p)
			cancel()
		}
	})
}

func TestSpinningReceiverLetsSendersIn(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		if tp.RanApart(t) {
			return
		}
		runtime.GOMAXPROCS(1)
		r := &rig{T: t, transport: transport}
		r.context, r.worker = tp.Open(t, tp.Config(transport), ucp.WorkerConfig{Spin: time.Hour})
		pool := r.pool()
		waiting := later(func() error { _, err := pool.Recv(tp.Context(r)); return err })
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.StartPool(rxpool.Config{Ordered: true, Depth: 300})
		msgs := tp.Series(0, 300, 8, 100*kib)
		r.send(ep, msgs...)
		require.Equal(r, msgs, peer.Receive(len(msgs)))
		require.NoError(r, pool.Close())
		require.ErrorIs(r, tp.Await(r, waiting), ucp.ErrClosed)
	})
}

func TestCancelledSendLeavesTheSliceAlone(t *testing.T) {
	t.Parallel()
	inBothErrorModes(t, func(r *rig, cfg ucp.EndpointConfig) {
		peer, ep := r.receiver(cfg)
		p := make([]byte, 16*mib)
		msgs := tp.Series(0, 4, len(p))
		for _, m := range append(msgs, tp.Msg{Tag: 99}) { // the last is past the limit, and never starts
			tp.Fill(m.Tag, p)
			start := time.Now()
			err := ep.Send(tp.Impatient(r), m.Tag, p)
			require.ErrorIs(r, err, context.DeadlineExceeded)
			require.Equal(r, m.Tag != 99, errors.Is(err, ucp.ErrInFlight))
			require.Less(r, time.Since(start), tp.Promised(tp.Slack))
			clear(p)
		}
		last := later(func() error { return ep.Send(tp.Context(r), 4, nil) })
		peer.StartPool(rxpool.Config{Ordered: true})
		require.NoError(r, tp.Await(r, last))
		require.Equal(r, append(msgs, tp.Msg{Tag: 4}), peer.Receive(5))
	})
}

func TestSendCancelledInMidTransferArrivesWhole(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.StartPool(rxpool.Config{})
		r.send(ep, tp.Msg{})
		peer.Receive(1)
		p, cancelled := make([]byte, 32*mib), 0
		for tag := range ucp.Tag(10) {
			tp.Fill(tag, p)
			ctx := &endsLater{Context: tp.Context(r), looks: 2 + int(tag)}
			if err := ep.Send(ctx, tag, p); err != nil {
				require.ErrorIs(r, err, context.Canceled)
				cancelled++
			}
			clear(p)
			require.Equal(r, []tp.Msg{{Tag: tag, Size: len(p)}}, peer.Receive(1))
		}
		require.NotZero(r, cancelled)
	})
}

// endsLater is cancelled once it has been looked at often enough, whatever the machine's speed.
type endsLater struct {
	context.Context
	looks int
}

func (c *endsLater) Err() error {
	if c.looks--; c.looks <= 0 {
		return context.Canceled
	}
	return nil
}
