package rxpool_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// hear receives until the message with tag arrives, and checks all that come before.
func (r *rig) hear(ctx context.Context, p *rxpool.Pool, tag ucp.Tag) error {
	for {
		m, err := p.Recv(ctx)
		if errors.As(err, new(*rxpool.LostError)) {
			require.ErrorIs(r, err, ucp.ErrPeerGone)
			continue
		} else if err != nil {
			return err
		}
		got := judge(r, r.mode, m, nil)
		if m.Release(); got.Tag == tag {
			return nil
		}
	}
}

const victimTags = 1 << 32

// stopMidMessage returns a stopped sender that has a large message half sent.
// It is not stopped inside a write to shared memory, which would wedge the
// worker. Eager leaves UCX with no way to fail the receive. Stuck is how many
// descriptors were so before.
func (r *rig) stopMidMessage(p *rxpool.Pool, eager bool, stuck int) *tp.Peer {
	cfg := tp.Config(r.transport)
	if eager {
		cfg.Settings = map[string]string{"RNDV_THRESH": "inf"}
	}
	victim, witness := tp.Start(r, tp.Setup{UCX: cfg}), r.sender()
	victim.Connect(tp.Target{Address: r.worker.Address()})
	victim.Go(tp.Job{Msgs: tp.Series(victimTags, 1, 16*mib), Forever: true})
	for tag := ucp.Tag(1); ; tag++ {
		require.Less(r, int(tag), 500, "the sender was never caught in mid-message")
		_ = r.hear(tp.Within(r, time.Duration(5+tag%7)*time.Millisecond), p, 0)
		victim.Signal(syscall.SIGSTOP)
		sent := witness.Send(tp.Msg{Tag: tag})
		heard := r.hear(tp.Within(r, tp.Slowed(4*stall)), p, tag) == nil
		if heard {
			if _ = r.hear(tp.Within(r, tp.Slowed(2*stall)), p, 0); p.Stats().Stuck > stuck {
				require.NoError(r, witness.Close()) // even idle it writes keepalives, so a kill could wedge
				witness.Reap()
				return victim
			}
		}
		victim.Signal(syscall.SIGCONT)
		if !heard {
			require.NoError(r, r.hear(tp.Context(r), p, tag))
		}
		r.succeeds(sent)
	}
}

const stall = 40 * time.Millisecond

// needsTwoSidedTransfers skips what needs a sender's CPU to move a large message.
func (r *rig) needsTwoSidedTransfers() {
	if tp.UsesDevice(r.transport) {
		r.Skip("over RDMA a stopped sender's message is still read whole")
	}
}

func (r *rig) losesVictimsMessage(p *rxpool.Pool) {
	_, err := p.Recv(tp.Context(r))
	var lost *rxpool.LostError
	require.ErrorAs(r, err, &lost)
	require.ErrorIs(r, err, ucp.ErrPeerGone)
	require.Equal(r, 16*mib, lost.Size)
	require.GreaterOrEqual(r, lost.Tag, ucp.Tag(victimTags))
}

// Both messages are too large for the FIFO, so they stay half sent while the worker stands still.
func TestMessageCutOffByADeathIsReportedAndNoOther(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.CutOff)
	r := newRig(t, "sm", rxpool.Reserve)
	p := r.pool(rxpool.Config{Depth: 1})
	eager := tp.Config("sm")
	eager.Settings = map[string]string{"RNDV_THRESH": "inf"}
	halfSend := func(tag ucp.Tag) (*tp.Peer, <-chan error) {
		peer := tp.Start(t, tp.Setup{UCX: eager})
		peer.Connect(tp.Target{Address: r.worker.Address()})
		sent := peer.Send(tp.Msg{Tag: tag, Size: 16 * mib})
		tp.Eventually(t, tp.Patience, "its first fragment has come", func() bool {
			_, found, err := r.worker.Probe(ucp.Exact(tag))
			require.NoError(t, err)
			return found
		})
		peer.Freeze()
		return peer, sent
	}
	r.succeeds(r.sender().Send(tp.Msg{Tag: 1}, tp.Msg{Tag: 2}))
	held := r.hold(p, 1)[0] // with the second waiting, the worker now moves only when it is probed
	dead, _ := halfSend(victimTags)
	stopped, sent := halfSend(3)
	dead.Reap()

	b, err := r.context.NewBuffer(16 * mib)
	require.NoError(t, err)
	defer b.Close()
	late, err := r.worker.StartRecv(ucp.Exact(3), b, 0, 16*mib)
	require.NoError(t, err)
	_, err = late.Wait(tp.Within(t, time.Second)) // long enough to end either too early
	require.ErrorIs(t, err, context.DeadlineExceeded)

	held.Release()
	require.Equal(t, []tp.Msg{{Tag: 2}}, r.whole(p, 1))
	r.losesVictimsMessage(p)
	stopped.Signal(syscall.SIGCONT)
	r.succeeds(sent)
	_, err = late.Wait(tp.Context(t))
	require.NoError(t, err)
	require.True(t, tp.Intact(3, b.Bytes()))
}

func TestSendersKilledInMidMessage(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Assertions)
	everywhere(t, func(r *rig) {
		r.needsTwoSidedTransfers()
		const depth = 2
		p := r.pool(rxpool.Config{Depth: depth, InitialSize: 16 * mib, StallTime: stall, Ordered: true})
		stuck := 0
		for range depth + 1 {
			r.stopMidMessage(p, true, stuck).Reap()
			if r.transport == "sm" && ucxfix.Enabled() {
				r.losesVictimsMessage(p)
			} else {
				stuck++
			}
		}
		r.stopMidMessage(p, false, stuck).Reap()
		r.losesVictimsMessage(p) // UCX fails a rendezvous when it sees the death

		msgs := tp.Series(0, 50, 8, mib)
		sent := r.sender().Send(msgs...)
		require.Equal(r, tally(msgs), tally(r.whole(p, len(msgs))))
		r.succeeds(sent)
		tp.Eventually(r, tp.Patience, "only the dead senders' stay stuck", func() bool { return p.Stats().Stuck == stuck })
		require.GreaterOrEqual(r, p.Stats().ReservedBytes, stuck*16*mib, "stuck buffers are kept")
		require.LessOrEqual(r, p.Stats().ReservedBytes, stuck*16*mib+depth*64*mib, "but only at their messages' sizes")
		p.Drain()
		_, err := p.Recv(tp.Context(r))
		require.ErrorIs(r, err, io.EOF)
	})
}

func TestStuckMessageIsDeliveredLate(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		r.needsTwoSidedTransfers()
		p := r.pool(rxpool.Config{Depth: 1, InitialSize: 16 * mib, StallTime: stall})
		victim := r.stopMidMessage(p, false, 0)
		victim.Signal(syscall.SIGCONT)
		victim.Halt()
		require.Equal(r, 16*mib, r.whole(p, 1)[0].Size)
		tp.Eventually(r, tp.Patience, "the replacement is freed", func() bool {
			_ = r.hear(tp.Within(r, stall), p, 0)
			s := p.Stats()
			return s.Stuck == 0 && s.Posted == 1 && s.Lost == 0
		})
	})
}

func TestWorkerClosesUnderAHalfArrivedMessage(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Transfers)
	if tp.RanApart(t) {
		return
	}
	inMode(t, rxpool.Reserve, func(r *rig) {
		r.needsTwoSidedTransfers()
		p := r.pool(rxpool.Config{StallTime: stall})
		r.stopMidMessage(p, false, 0)
		require.NoError(r, r.worker.Close())
		require.EqualValues(r, 1, p.Stats().Dropped)
	})
}

func TestKilledStreamNeverLeavesRecvHanging(t *testing.T) {
	t.Parallel()
	inMode(t, rxpool.Reserve, func(r *rig) {
		r.needsRepair()
		p, random := r.pool(rxpool.Config{}), rand.New(rand.NewPCG(14, 14))
		for range tp.Rounds(40) {
			victim := r.sender()
			victim.Go(tp.Job{Msgs: tp.Series(victimTags, 5, 8, 64, 500, 2000, 4*kib), Forever: true})
			require.NoError(r, r.hear(tp.Context(r), p, victimTags+ucp.Tag(random.IntN(3000))))
			killed := later(func() { time.Sleep(time.Millisecond); victim.Signal(syscall.SIGKILL) })
			_ = r.hear(tp.Within(r, 10*time.Millisecond), p, 1)
			<-killed
			victim.Reap()

			// The victim's last messages may fill the pool, which would hold up a Close that lingers.
			next := tp.Start(r, tp.Setup{UCX: tp.Config(r.transport)})
			next.Connect(tp.Target{Address: r.worker.Address(), Endpoint: ucp.EndpointConfig{Linger: -1}})
			next.Send(tp.Msg{Tag: 1})
			require.NoError(r, r.hear(tp.Context(r), p, 1))
			_ = next.Close() // it does not wait to hear that all has left
			next.Reap()
		}
	})
}

func later(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() { defer close(done); f() }()
	return done
}
