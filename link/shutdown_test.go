package link_test

import (
	"context"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

func (r *remote) Shutdown(bool, *bool) error { return r.node.Load().Shutdown(context.Background()) }

func (r *rig) shutdown() <-chan error {
	return later(func() error { return r.node.Shutdown(tp.Context(r)) })
}

func TestShutdownAnswersWhatItTookAndRefusesTheRest(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{MaxSize: mib, MaxBytes: mib}, func(r *rig) {
		c, p := r.client("client")
		taken := c.call(Timed{})
		m := r.recv()
		refused := []<-chan error{c.call(Timed{}), c.call(Timed{Size: mib}), c.call(Timed{Size: mib})}
		tp.Eventually(r, tp.Patience, "two are queued, and one waits for room", func() bool {
			return p.Stats().UnansweredCalls >= 2 && link.Asks(r.node) == 1
		})

		down := r.shutdown()
		const refusal = "link: the peer is shutting down; the call was not processed"
		for _, result := range refused {
			require.EqualError(r, tp.Await(r, result), refusal)
		}
		require.EqualError(r, tp.Await(r, c.call(Timed{})), refusal)
		require.Empty(r, down)
		require.NoError(r, m.Reply(tp.Context(r), make([]byte, mib)))
		r.succeeds(taken)
		r.succeeds(down)
		require.EqualError(r, tp.Await(r, c.start("PeerError")), io.EOF.Error())
		require.ErrorContains(r, tp.Await(r, c.call(Timed{})), link.ErrNotProcessed.Error())
		require.Equal(r, link.Drops{Refused: p.Stats().MessagesReceived - 1}, r.node.Stats().Drops)
		require.ErrorIs(r, second(r.node.Recv(tp.Context(r))), ucp.ErrClosed)
		require.NoError(r, r.node.Shutdown(tp.Context(r)))
	})
}

func TestShutdownLosesNoMessage(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, _ := r.client("client")
		received, flowing := 0, make(chan struct{})
		handled := r.handle(1, func(_ context.Context, m link.Message) error {
			if tp.Intact(ucp.Tag(received), m.Bytes()) {
				received++
			}
			if received == 100 {
				close(flowing)
			}
			return nil
		})
		var sent int
		job := tp.Go(c.Process, "RunToEOF", Job{N: -1, Sizes: edgeSizes}, &sent)
		tp.Await(r, flowing)
		r.succeeds(r.shutdown())
		r.succeeds(handled)
		r.succeeds(job)
		require.Equal(r, sent, received)
	})
}

// RunToEOF is Run, for a job that the other side ends.
func (r *remote) RunToEOF(j Job, n *int) error {
	if err := r.Run(j, n); err != io.EOF { //nolint:errorlint // it is the very value
		return err
	}
	return nil
}

func TestShutdownSaysWhatItCouldNotFinish(t *testing.T) {
	t.Parallel()
	transport := testlink.Transports()[0]
	t.Run("an unanswered call", func(t *testing.T) {
		r := newRig(t, transport, link.Config{})
		c, _ := r.client("client")
		called := c.call(Timed{})
		r.recv()
		require.ErrorIs(t, r.node.Shutdown(tp.Impatient(t)), context.DeadlineExceeded)
		require.EqualError(t, tp.Await(t, called), io.EOF.Error(), "it may have run")
	})
	t.Run("messages that nobody receives", func(t *testing.T) {
		r := newRig(t, transport, link.Config{Linger: 100 * time.Millisecond})
		c, p := r.client("client")
		r.succeeds(c.run(Job{N: 3, Sizes: []int{8}}))
		r.succeeds(c.start("Close"))
		tp.Await(t, p.Done())
		require.ErrorContains(t, tp.Await(t, r.shutdown()), "3 messages are dropped")
		require.Equal(t, link.Drops{Unreceived: 3}, p.Stats().Drops)
	})
	t.Run("a stopped peer", func(t *testing.T) {
		r := newRig(t, transport, link.Config{Linger: 100 * time.Millisecond})
		c, _ := r.client("client")
		c.Signal(syscall.SIGSTOP)
		err := r.node.Shutdown(tp.Impatient(t))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, `"client" has not confirmed the goodbye`)
	})
	t.Run("a stopped peer, and no deadline", func(t *testing.T) {
		r := newRig(t, transport, link.Config{Linger: 20 * time.Millisecond})
		c, _ := r.client("client")
		c.Signal(syscall.SIGSTOP)
		err := tp.Await(t, later(func() error { return r.node.Shutdown(t.Context()) }))
		require.ErrorContains(t, err, "did not confirm the close within 200ms")
	})
}

func TestShutdownWaitsForNoCallerThatHasGivenUp(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		cancelling, _ := r.client("cancelling")
		dying, _ := r.client("dying")
		for _, c := range []child{cancelling, dying} {
			c.call(Timed{})
			r.recv()
		}
		down := tp.Blocked(r, r.node.Shutdown)
		dying.Reap()
		tp.Eventually(r, tp.Patience, "the server has noticed", func() bool { return len(r.node.Peers()) == 1 })
		require.Empty(r, down)
		r.succeeds(cancelling.start("Cancel"))
		r.succeeds(down)
	})
}

func TestHandlerCanCallOnDuringShutdown(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		_, addr := echoServer(r, Setup{Transport: r.transport})
		backend, started := r.node.Client(addr), make(chan struct{})
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(r, err)
		handled := r.handle(1, func(ctx context.Context, m link.Message) error {
			close(started)
			_ = r.node.Serve(l) // until Shutdown has begun
			reply, err := backend.Call(ctx, theTag, m.Bytes())
			if err != nil {
				return err
			}
			defer reply.Release()
			return m.Reply(ctx, reply.Bytes())
		})
		c, _ := r.client("client")
		called := c.run(Job{N: 1, Sizes: []int{mib}, Calls: true})
		tp.Await(r, started)
		r.succeeds(r.shutdown())
		r.succeeds(called)
		r.succeeds(handled)
	})
}

func TestShutdownOutlastsLingerForItsAnswers(t *testing.T) {
	t.Parallel()
	answer := func(r *rig, m link.Message, size int) {
		down := tp.Blocked(r, r.node.Shutdown)
		require.NoError(r, m.Reply(tp.Context(r), filled(0, size)))
		r.succeeds(down)
	}
	t.Run("a slow network", func(t *testing.T) {
		t.Parallel()
		if tp.RanWithDefaults(t) {
			return
		}
		r := defaultRig(t, tp.OverTCP)
		c, _ := r.client("client")
		called := c.run(Job{N: 1, Sizes: []int{1_000_000}, Calls: true})
		m := r.recv()
		tp.Shell(t, "ip link set lo mtu 1500; tc qdisc add dev lo root tbf rate 2mbit burst 16k latency 200ms")
		start := time.Now()
		answer(r, m, 1_000_000)
		r.succeeds(called)
		require.Greater(t, time.Since(start), 3*time.Second, "it was not slow")
	})
	t.Run("a client that pauses", func(t *testing.T) {
		t.Parallel()
		withDefaults(t, func(r *rig) {
			c, _ := r.client("client")
			called := c.run(Job{N: 1, Sizes: []int{50 * kib}, Calls: true})
			m := r.recv()
			c.Signal(syscall.SIGSTOP)
			defer time.AfterFunc(4500*time.Millisecond, func() { c.Signal(syscall.SIGCONT) }).Stop()
			answer(r, m, 50*kib)
			r.succeeds(called)
			require.EqualError(r, tp.Await(r, c.start("PeerError")), io.EOF.Error())
		})
	})
}

func TestAnswerThatHasArrivedOutlivesItsServer(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{Linger: time.Millisecond}, func(r *rig) {
		c, _ := r.client("client")
		called := c.run(Job{N: 1, Sizes: []int{100}, Calls: true})
		m := r.recv()
		c.Signal(syscall.SIGSTOP)
		require.NoError(r, m.Reply(tp.Context(r), filled(0, 100)))
		require.ErrorContains(r, r.node.Close(), "Linger")
		c.Signal(syscall.SIGCONT)
		r.succeeds(called)
	})
}
