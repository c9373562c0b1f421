package rxpool_test

import (
	"context"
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

// needsRepair skips what kills a shared-memory sender at any moment.
func (r *rig) needsRepair() {
	if r.transport == "sm" {
		tp.NeedsFix(r, ucxfix.Repair)
	}
}

// withDefaults runs f with a worker that has nothing set, which its senders reach over shared memory.
func withDefaults(t *testing.T, f func(*rig)) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	r := &rig{T: t, transport: "sm"}
	r.context, r.worker = tp.Open(t, ucp.Config{}, ucp.WorkerConfig{})
	f(r)
}

func (r *rig) defaultSender() *tp.Peer { return tp.Route{}.Sender(r, r.worker.Address()) }

// besideHealthySenders runs f while three senders stream, and then checks all that they have sent.
func (r *rig) besideHealthySenders(cfg rxpool.Config, f func(*ledger)) *rxpool.Pool {
	p := r.pool(cfg)
	l := r.keepLedger(p, func(ucp.Tag) {})
	var healthy []stream
	for number := range ucp.Tag(3) {
		healthy = append(healthy, l.start(r.defaultSender(), number, 8, 1000))
	}
	f(l)
	for _, s := range healthy {
		l.halt(s)
	}
	r.Logf("%d messages", l.read(func() int { return l.messages }))
	return p
}

func TestKilledSendersBlockNobody(t *testing.T) {
	tp.NeedsFix(t, ucxfix.Repair)
	withDefaults(t, func(r *rig) {
		const depth = 32
		random := rand.New(rand.NewPCG(26, 26))
		p := r.besideHealthySenders(rxpool.Config{Depth: depth, StallTime: 200 * time.Millisecond}, func(l *ledger) {
			for round := range ucp.Tag(tp.Rounds(300)) {
				victim := l.start(r.defaultSender(), 10+round, 8000)
				time.Sleep(time.Duration(random.IntN(3000)) * time.Microsecond)
				victim.Reap()
			}
		})
		tp.Eventually(r, tp.Patience, "the pool has its depth", func() bool {
			stats := p.Stats()
			return stats.Posted == depth && stats.Stuck == 0
		})
	})
}

// Only a stop inside a write holds the others up. That one outlasts the time in which a dead sender's slot is repaired.
func TestStoppedSenderIsNeverRepairedAway(t *testing.T) {
	withDefaults(t, func(r *rig) {
		r.besideHealthySenders(rxpool.Config{}, func(l *ledger) {
			const moreThanAFIFO = 1000
			victim := l.start(r.defaultSender(), 10, 8000)
			messages := func() int { return l.read(func() int { return l.messages }) }
			for stops, caught := 0, 0; caught < tp.Scaled(4, 40); stops++ {
				require.Less(r, stops, 1000*(caught+1), "no stop holds the others up")
				victim.Signal(syscall.SIGSTOP)
				goal, end := messages()+moreThanAFIFO, time.Now().Add(100*time.Millisecond)
				tp.Eventually(r, tp.Patience, "the stop is over", func() bool { return messages() >= goal || time.Now().After(end) })
				if messages() < goal {
					caught++
				}
				victim.Signal(syscall.SIGCONT)
				l.hearMore(victim)
			}
			l.halt(victim)
		})
	})
}

// wedge stops victim until it has been caught inside a write. It gives the tag of a message behind that.
func (r *rig) wedge(p *rxpool.Pool, victim, witness *tp.Peer) ucp.Tag {
	victim.Go(tp.Job{Msgs: tp.Series(victimTags, 1, 8*kib), Forever: true})
	for tag := ucp.Tag(1); ; tag++ {
		require.Less(r, int(tag), 5000, "the sender was never caught inside a write")
		stopped := later(func() { time.Sleep(time.Millisecond); victim.Signal(syscall.SIGSTOP) })
		_ = r.hear(tp.Within(r, 3*time.Millisecond), p, 0)
		<-stopped
		witness.Send(tp.Msg{Tag: tag})
		if err := r.hear(tp.Context(r), p, tag); err != nil {
			require.ErrorIs(r, err, ucp.ErrWedged)
			require.ErrorContains(r, err, "continue or kill the sender that is stopped")
			return tag
		}
		victim.Signal(syscall.SIGCONT)
	}
}

// hearAfterWedge passes over the verdicts that were under way when the wedge's cause ended.
func (r *rig) hearAfterWedge(p *rxpool.Pool, tag ucp.Tag) {
	for ctx := tp.Context(r); ; {
		err := r.hear(ctx, p, tag)
		if err == nil {
			return
		}
		require.ErrorIs(r, err, ucp.ErrWedged)
		require.NoError(r, ctx.Err())
	}
}

func TestWedgeIsReportedAndEndsWithItsCause(t *testing.T) {
	withDefaults(t, func(r *rig) {
		p, victim := r.pool(rxpool.Config{}), r.defaultSender()
		tag := r.wedge(p, victim, r.defaultSender())
		victim.Signal(syscall.SIGCONT)
		require.NoError(r, r.hear(tp.Context(r), p, tag))
	})
}

// A sender with the fixes off marks no write, as a C program would not.
func TestRepairWaitsUntilEverySenderIsAccountedFor(t *testing.T) {
	tp.NeedsFix(t, ucxfix.Repair)
	withDefaults(t, func(r *rig) {
		p, victim := r.pool(rxpool.Config{}), r.defaultSender()
		stranger := tp.Start(r, tp.Setup{UCX: ucp.Config{Transports: []string{"sm"}}}, "env", "UCXRX_FIXES=n")
		stranger.Connect(tp.Target{Address: r.worker.Address()})
		tag := r.wedge(p, victim, r.defaultSender())
		victim.Reap()
		require.ErrorIs(r, r.hear(tp.Context(r), p, tag), ucp.ErrWedged)
		stranger.Reap()
		r.hearAfterWedge(p, tag)
	})
}

func TestSenderThatCannotAttachASegmentBlocksNobody(t *testing.T) {
	tp.NeedsFix(t, ucxfix.Repair)
	tp.NeedsPlainBuild(t, tp.AddressSpace)
	withDefaults(t, func(r *rig) {
		const unwanted = 1 << 63
		p := r.pool(rxpool.Config{Filter: ucp.Filter{Mask: unwanted}})
		victim, healthy := r.defaultSender(), r.defaultSender()
		r.succeeds(victim.Send(tp.Msg{Tag: 1, Size: 8000}))
		require.NoError(r, r.hear(tp.Context(r), p, 1))
		// The limit comes before the new segment, which a late control message would attach.
		tp.Call[bool](victim.Process, "Squeeze", tp.AddressSpace)
		tp.Call[bool](victim.Process, "Ease", 2) // MiB, for Go's runtime

		// These keep the first segment's buffers, so that the FIFO gets those of a new one.
		r.succeeds(healthy.Send(tp.Series(unwanted, 1500, kib)...))
		require.ErrorContains(r, tp.Await(r, victim.Send(tp.Msg{Tag: 2, Size: 8000})), string(tp.AddressSpace))

		sent := healthy.Send(tp.Msg{Tag: 3, Size: 8000})
		require.NoError(r, r.hear(tp.Context(r), p, 3))
		r.succeeds(sent)
	})
}

// A wedge is reported after 2 s.
var longerThanAVerdict = tp.Scaled(2500*time.Millisecond, 4*time.Second)

// A full FIFO at a peer has the same symptom as a wedge.
func TestBlockedSendIsNotAWedge(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sm", rxpool.Reserve)
	p, peer := r.pool(rxpool.Config{}), tp.Start(t, tp.Setup{UCX: tp.Config("sm")})
	ep, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{Linger: -1})
	require.NoError(t, err)
	require.NoError(t, ep.Send(tp.Context(t), 0, nil))
	peer.Freeze()
	ctx := tp.Within(t, longerThanAVerdict)
	blocked := later(func() {
		for err == nil {
			err = ep.Send(ctx, 0, nil)
		}
	})
	require.ErrorIs(t, r.hear(ctx, p, 0), context.DeadlineExceeded)
	<-blocked
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

// Senders that outnumber the cores are often preempted inside a write, and keep the FIFO full.
func TestBusySendersAreNotAWedge(t *testing.T) {
	t.Parallel()
	r := newRig(t, "sm", rxpool.Reserve)
	p := r.pool(rxpool.Config{})
	for range 6 {
		r.sender().Go(tp.Job{Msgs: tp.Series(victimTags, 1, 8*kib), Forever: true})
	}
	require.ErrorIs(t, r.hear(tp.Within(t, longerThanAVerdict), p, 0), context.DeadlineExceeded)
}
