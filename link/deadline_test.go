package link_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// Timed is one call, which Cancel gives up.
type Timed struct {
	Tag      uint32
	Size     int
	Deadline time.Time // or zero
}

func (r *remote) Call(c Timed, _ *bool) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r.cancel.Store(&cancel)
	reply, err := r.peer.Load().Call(&lateContext{ctx, c.Deadline}, c.Tag, make([]byte, c.Size))
	reply.Release()
	return err
}

func (r *remote) Cancel(bool, *bool) error { (*r.cancel.Load())(); return nil }

// call's deadline has no timer at the caller, so only the server can notice it.
func (c child) call(call Timed) <-chan error { return tp.Go(c.Process, "Call", call, new(bool)) }

// handleByWaiting gives each handler's context, for whose end the handler waits.
func (r *rig) handleByWaiting(limit int) (<-chan context.Context, <-chan error) {
	contexts := make(chan context.Context, 100)
	return contexts, r.handle(limit, func(ctx context.Context, _ link.Message) error {
		contexts <- ctx
		<-ctx.Done()
		return ctx.Err()
	})
}

func deadlineOf(of interface{ Deadline() (time.Time, bool) }) time.Time {
	deadline, _ := of.Deadline()
	return deadline
}

func TestHandlersContextEndsWithItsCaller(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		contexts, _ := r.handleByWaiting(1)
		c, p := r.client("client")
		ends := func(ctx context.Context, since time.Time, want error) {
			r.Helper()
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			tp.Await(r, derived.Done())
			require.Less(r, time.Since(since), tp.Promised(100*time.Millisecond))
			require.Equal(r, []error{want, want}, []error{ctx.Err(), derived.Err()})
		}

		for _, size := range []int{8, 5 * kib, mib} {
			called := c.call(Timed{Size: size})
			ctx := tp.Await(r, contexts)
			require.Zero(r, deadlineOf(ctx))
			require.NoError(r, ctx.Err())
			start := time.Now()
			r.succeeds(c.start("Cancel"))
			ends(ctx, start, context.Canceled)
			require.ErrorContains(r, tp.Await(r, called), context.Canceled.Error())
		}

		// On a busy machine a call can expire before it reaches the handler.
		for wait := 50 * time.Millisecond; ; wait *= 2 {
			require.Less(r, wait, tp.Patience)
			deadline := time.Now().Add(wait)
			require.EqualError(r, tp.Await(r, c.call(Timed{Deadline: deadline})), context.DeadlineExceeded.Error())
			if len(contexts) > 0 {
				ends(<-contexts, deadline, context.DeadlineExceeded)
				break
			}
		}

		c.call(Timed{})
		ctx := tp.Await(r, contexts)
		start := time.Now()
		c.Reap()
		ends(ctx, start, context.Canceled)
		require.Zero(r, p.Stats().Drops.HandlerErrors, "a handler may return its context's error")
	})
}

func TestDeadlineTravelsWithItsCallAlone(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, _ := r.client("client")
		start := time.Now()
		check := func(m link.Message, want time.Time) {
			r.Helper()
			if got := deadlineOf(m); want.IsZero() {
				require.Zero(r, got)
			} else {
				const rounding, clocks = time.Second, 10 * time.Millisecond
				require.WithinRange(r, got, want.Add(-clocks), want.Add(time.Since(start)+rounding))
			}
			require.NoError(r, m.Reply(tp.Context(r), nil))
			m.Release()
		}
		deadlines := func(tag uint32) time.Time { return []time.Time{{}, start.Add(time.Duration(tag) * time.Hour)}[tag%2] }
		sizes := append([]int{4088, 4089}, edgeSizes...)
		for _, atOnce := range []int{1, 6 * len(sizes)} { // the second fills packs
			var results []<-chan error
			for tag := range uint32(6 * len(sizes)) {
				if results = append(results, c.call(Timed{tag, sizes[int(tag/2)%len(sizes)], deadlines(tag)})); len(results) < atOnce {
					continue
				}
				for range results {
					m, err := r.node.Recv(tp.Context(r))
					require.NoError(r, err)
					require.Len(r, m.Bytes(), sizes[int(m.Tag()/2)%len(sizes)])
					check(m, deadlines(m.Tag()))
				}
				for _, result := range results {
					r.succeeds(result)
				}
				results = nil
			}
		}
	})
}

func TestCallGivenUpInTheQueueReachesNoHandler(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		killed, toKilled := r.client("killed")
		arrives := func(p *link.Peer, n uint64) {
			tp.Eventually(r, tp.Patience, "the call has arrived", func() bool { return p.Stats().MessagesReceived == n })
		}

		cancelled := c.call(Timed{})
		arrives(p, 1)
		r.succeeds(c.start("Cancel"))
		require.Error(r, tp.Await(r, cancelled))
		tp.Eventually(r, tp.Patience, "the server has heard", func() bool { return p.Stats().UnansweredCalls == 0 })

		expired := c.call(Timed{Deadline: time.Now()})
		arrives(p, 2)

		killed.call(Timed{})
		arrives(toKilled, 1)
		killed.Reap()
		tp.Await(r, toKilled.Done())

		var handled []uint32
		done := r.handle(1, func(ctx context.Context, m link.Message) error {
			handled = append(handled, m.Tag())
			return m.Reply(ctx, nil)
		})
		require.EqualError(r, tp.Await(r, expired), context.DeadlineExceeded.Error())
		r.succeeds(c.call(Timed{Tag: theTag}))
		require.NoError(r, r.node.Shutdown(tp.Context(r)))
		r.succeeds(done)
		require.Equal(r, []uint32{theTag}, handled)
		require.Equal(r, link.Drops{Expired: 1, Cancelled: 1}, p.Stats().Drops)
		require.Equal(r, link.Drops{Expired: 1, Cancelled: 2}, r.node.Stats().Drops)
	})
}
