package link_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

var burst = Job{N: 1000, Sizes: []int{8}}

// untilHeldBack repeats round until a burst to p has been packed. An emulated device is too slow for that.
func (r *rig) untilHeldBack(p *link.Peer, round func()) {
	tp.Eventually(r, tp.Patience, "a burst is packed", func() bool {
		round()
		return link.HasHeldBack(p) || r.transport == "rc"
	})
}

// The worker's own timer would send the last pack too, but milliseconds late. So it is off.
func TestLastPackOfABurstLeavesByItself(t *testing.T) {
	t.Parallel()
	withDefaults(t, func(r *rig) {
		turnTakeoverOff()
		c, p := r.client("client")
		r.untilHeldBack(p, func() {
			drained := tp.Go(c.Process, "Drain", burst.N, new(bool))
			require.NoError(r, second(burst.run(tp.Context(r), p, nil)))
			r.succeeds(drained)
		})
	})
}

// CountAtReply makes a call, and gives how many messages had come before its reply.
func (r *remote) CountAtReply(_ bool, before *uint64) error {
	p := r.peer.Load()
	start := p.Stats().MessagesReceived
	reply, err := p.Call(context.Background(), 0, nil)
	reply.Release()
	*before = p.Stats().MessagesReceived - start - 1
	return err
}

func TestReplyDoesNotOvertakeAPack(t *testing.T) {
	t.Parallel()
	withDefaults(t, func(r *rig) {
		c, p := r.client("client")
		r.untilHeldBack(p, func() {
			var before uint64
			called := tp.Go(c.Process, "CountAtReply", true, &before)
			m := r.recv()
			require.NoError(r, second(burst.run(tp.Context(r), p, nil)))
			require.NoError(r, m.Reply(tp.Context(r), nil))
			r.succeeds(called)
			require.EqualValues(r, burst.N, before)
			tp.Call[bool](c.Process, "Drain", burst.N)
		})
	})
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every Linux has it
	return time.Duration(now.Nano())
}

// DrainBurst gives the time at which the last message came.
func (r *remote) DrainBurst(_ bool, at *time.Duration) error {
	err := r.Drain(burst.N, nil)
	*at = monotonic()
	return err
}

// BenchmarkEndOfBurst gives the median time from the last of 1,000 small Sends, after
// which the sender is idle, until that message is received.
func BenchmarkEndOfBurst(b *testing.B) {
	for _, transport := range testlink.Transports() {
		b.Run(transport, func(b *testing.B) {
			c := startChild(b, Setup{Transport: transport})
			p := dial(b, newNode(b, transport, link.Config{}), tp.Call[string](c.Process, "Listen", "127.0.0.1:0"))
			var delays []time.Duration
			for b.Loop() {
				var at time.Duration
				drained := tp.Go(c.Process, "DrainBurst", true, &at)
				time.Sleep(time.Millisecond) // until it receives
				require.NoError(b, second(burst.run(b.Context(), p, nil)))
				sent := monotonic()
				require.NoError(b, tp.Await(b, drained), fmt.Sprint("burst ", len(delays)))
				delays = append(delays, at-sent)
			}
			slices.Sort(delays)
			b.ReportMetric(float64(delays[len(delays)/2].Microseconds()), "µs-late")
		})
	}
}
