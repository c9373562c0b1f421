package link_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestKillingOneClientDisturbsNoOther(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		sizes := []int{8, 8 * kib, 200 * kib, 500}
		survivor, toSurvivor := r.client("survivor")
		var sent int
		job := tp.Go(survivor.Process, "Run", Job{N: -1, Sizes: sizes, Calls: true}, &sent)
		ctx, stop := context.WithCancel(r.Context())
		open := later(func() error { return second(Job{N: 1, Sizes: sizes, Calls: true}.run(ctx, toSurvivor, nil)) })
		heard := make(chan *link.Peer)
		serving := later(func() error {
			for {
				p, err := r.step(ctx)
				if err != nil {
					return err
				}
				select {
				case heard <- p:
				default:
				}
			}
		})
		for round := range tp.Rounds(40) {
			victim, toVictim := r.client("victim")
			victim.run(Job{N: -1, Sizes: sizes, Calls: round%4 == 0})
			doomed := later(func() error { return second(toVictim.Call(tp.Context(r), 0, nil)) })
			for left := 1 + round; left > 0; {
				if tp.Await(r, heard) == toVictim {
					left--
				}
			}
			victim.Reap()
			require.ErrorIs(r, tp.Await(r, doomed), ucp.ErrPeerGone)
			require.Equal(r, link.Failed, toVictim.State())
			for tp.Await(r, heard) != toSurvivor {
				require.Empty(r, job)
			}
		}
		require.Empty(r, open)
		survivor.start("Echo")
		r.succeeds(open)
		r.succeeds(survivor.start("Halt"))
		r.succeeds(job)
		stop()
		require.ErrorIs(r, tp.Await(r, serving), context.Canceled)
		require.Equal(r, sent, r.next[toSurvivor])
	})
}

func footprint(t testing.TB) (memory, descriptors int) {
	return tp.Settled(t), len(tp.Descriptors(t, os.Getpid()))
}

func TestFloodOfAStalledServerStaysWithinBudget(t *testing.T) {
	t.Parallel()
	const (
		maxBytes = 16 * mib
		queued   = 264 * kib // for each peer, as Config.MaxBytes states
		// docs/link-limits.md: with the transport's own buffers and the packs being sent.
		overhead = 2 * mib
	)
	// A waiting ask can leave up to MaxSize of the budget unused. With under 32
	// clients, the small senders' windows would not make up for that.
	clients := tp.Scaled(32, 64)
	everywhere(t, link.Config{MaxSize: 4 * mib, MaxBytes: maxBytes}, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		memory, descriptors := footprint(r)
		children := make([]child, clients)
		for i := range children {
			children[i], _ = r.client(fmt.Sprint(i))
			children[i].start("Echo")
		}
		idle, idleDescriptors := footprint(r)
		r.Logf("each idle peer: %d KiB, %.1f descriptors", (idle-memory)/clients/kib, float64(idleDescriptors-descriptors)/float64(clients))

		jobs := []Job{{N: 24, Sizes: []int{mib, 4 * mib, 100 * kib}}, {N: 5000, Sizes: []int{8, kib}}, {N: 200, Sizes: []int{64 * kib, 5000}}}
		var floods []<-chan error
		total := 0
		for i, c := range children {
			floods = append(floods, c.run(jobs[i%len(jobs)]))
			total += jobs[i%len(jobs)].N
		}
		for end := time.Now().Add(time.Second); time.Now().Before(end) || r.node.Stats().QueuedBytes < maxBytes; {
			require.Less(r, time.Since(end), tp.Patience, "the budget never fills")
			for _, p := range r.node.Peers() { // sending makes UCX take in whatever it is offered
				require.NoError(r, second(Job{N: 2, Sizes: []int{100 * kib, 8}, Calls: true}.run(tp.Context(r), p, nil)))
			}
		}
		full, _ := footprint(r)
		r.Logf("stalled: %d MiB queued, %d MiB more resident", r.node.Stats().QueuedBytes/mib, (full-idle)/mib)
		require.Less(r, full-idle, maxBytes+clients*overhead)
		for _, flood := range floods {
			require.Empty(r, flood, "no client can have finished")
		}

		peak := 0
		for done := 0; done < total; done += 100 {
			r.steps(min(100, total-done))
			peak = max(peak, tp.Resident(r, os.Getpid()))
		}
		for _, flood := range floods {
			r.succeeds(flood)
		}
		r.Logf("resumed: at most %d MiB more resident", (peak-idle)/mib)
		require.LessOrEqual(r, r.node.Stats().PeakQueuedBytes, maxBytes+clients*queued)
		require.Less(r, peak-idle, 2*maxBytes+clients*overhead)
	})
}

func TestLargeSendersTakeTurns(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{MaxSize: mib, MaxBytes: mib}, func(r *rig) {
		for i, size := range []int{100 * kib, 100 * kib, mib} { // the small could keep the large out for ever
			c, _ := r.client(fmt.Sprint(i))
			c.run(Job{N: -1, Sizes: []int{size}})
		}
		large := r.peer("2")
		for ctx := tp.Context(r); r.next[large] < 20; {
			require.NoError(r, second(r.step(ctx)))
		}
	})
}

func TestRepliesPassWhenBothSidesAreOutOfCredit(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{MaxSize: mib, MaxBytes: mib}, func(r *rig) {
		c := startChild(r, Setup{Name: "client", Transport: r.transport, MaxSize: mib, MaxBytes: mib})
		r.succeeds(c.dial(r.addr))
		p, ctx := r.peer("client"), tp.Context(r)
		called := c.run(Job{N: 1, Sizes: []int{mib}, Calls: true})
		m, err := r.node.Recv(ctx)
		require.NoError(r, err)
		defer m.Release()

		flood := Job{N: -1, Sizes: []int{mib, 64 * kib, 64 * kib, 64 * kib, 64 * kib, 8}}
		c.run(flood)
		require.ErrorIs(r, second(flood.run(tp.Within(r, tp.Slowed(300*time.Millisecond)), p, nil)), context.DeadlineExceeded)
		tp.Eventually(r, tp.Patience, "the budget is full", func() bool { return r.node.Stats().QueuedBytes > mib })
		require.NoError(r, m.Reply(ctx, m.Bytes()))
		r.succeeds(called)
	})
}

func TestViolatorIsDroppedAlone(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{MaxSize: mib}, func(r *rig) {
		honest, toHonest := r.client("honest")
		honest.start("Echo")
		for name, frames := range link.Violations() {
			rogue := newNode(r, r.transport, link.Config{Name: name})
			p, err := rogue.Dial(tp.Context(r), r.addr)
			require.NoError(r, err)
			seen := r.peer(name)
			link.SendRaw(p, frames)
			tp.Await(r, seen.Done())
			require.ErrorIs(r, seen.Err(), link.ErrProtocol, name)
			tp.Await(r, p.Done())
			require.NoError(r, rogue.Close())
			require.NoError(r, second(Job{N: 2, Sizes: []int{8, mib}, Calls: true}.run(tp.Context(r), toHonest, nil)))
		}
	})
}
