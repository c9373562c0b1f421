package link_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// These tags tell obey what to do. With theTag it echoes.
const (
	returnError = theTag + 1 + iota
	returnCode
	failWithCode
	staySilent
	answerTwice
	answerHugely
	panicNow
	lastResult // of an answer that no caller could see
)

// Handle runs obey, for one message at a time, until the node ends.
func (r *remote) Handle(bool, *bool) error {
	var last error
	return r.node.Load().Handle(context.Background(), 1, func(ctx context.Context, m link.Message) error {
		return obey(ctx, m, &last)
	})
}

func obey(ctx context.Context, m link.Message, last *error) error {
	switch text := string(m.Bytes()); m.Tag() {
	case returnError:
		return errors.New(text)
	case returnCode:
		return fmt.Errorf("wrapped: %w", &link.RemoteError{Code: 404, Text: text})
	case failWithCode:
		return m.Fail(ctx, &link.RemoteError{Code: 1 << 31, Text: text})
	case staySilent:
	case answerTwice:
		*last = errors.Join(m.Reply(ctx, m.Bytes()), m.Reply(ctx, nil), m.Fail(ctx, errors.ErrUnsupported))
		return *last
	case answerHugely:
		*last = m.Reply(ctx, make([]byte, mib+1))
	case panicNow:
		panic(text)
	case lastResult:
		return m.Reply(ctx, fmt.Append(nil, *last))
	default:
		return m.Reply(ctx, m.Bytes())
	}
	return nil
}

func handlingServer(t testing.TB, transport string) (c child, addr string) {
	c = startChild(t, Setup{Transport: transport})
	c.start("Handle")
	return c, tp.Call[string](c.Process, "Listen", "127.0.0.1:0")
}

// handle runs a Handle that ends with the node.
func (r *rig) handle(limit int, h link.Handler) <-chan error {
	return later(func() error { return r.node.Handle(context.Background(), limit, h) })
}

type caller interface {
	Call(context.Context, uint32, []byte) (link.Message, error)
}

func callText(ctx context.Context, c caller, tag uint32, text string) (string, error) {
	reply, err := c.Call(ctx, tag, []byte(text))
	defer reply.Release()
	return string(reply.Bytes()), err
}

func replyTo(t testing.TB, c caller, tag uint32, text string) string {
	t.Helper()
	reply, err := callText(tp.Context(t), c, tag, text)
	require.NoError(t, err)
	return reply
}

func remoteError(t testing.TB, err error) link.RemoteError {
	t.Helper()
	var remote *link.RemoteError
	require.ErrorAs(t, err, &remote)
	require.NotErrorIs(t, err, link.ErrNotProcessed)
	return *remote
}

func TestEachCallGetsOneAnswerWhateverItsHandlerDoes(t *testing.T) {
	t.Parallel()
	testlink.Each(t, func(t *testing.T, transport string) {
		server, addr := handlingServer(t, transport)
		node := newNode(t, transport, link.Config{MaxSize: mib})
		p := dial(t, node, addr)
		for _, c := range []struct {
			tag  uint32
			text string
			want link.RemoteError
		}{
			{returnError, "no such block", link.RemoteError{Text: "no such block"}},
			{returnError, "", link.RemoteError{}},
			{returnError, "a\n\xff", link.RemoteError{Text: "a\n?"}},
			{returnError, "x" + strings.Repeat("é", kib), link.RemoteError{Text: "x" + strings.Repeat("é", 511) + "?"}},
			{returnCode, "gone", link.RemoteError{Code: 404, Text: `wrapped: link: remote error 404: "gone"`}},
			{failWithCode, "full", link.RemoteError{Code: 1 << 31, Text: "full"}},
			{staySilent, "", link.RemoteError{Text: "link: the handler returned without an answer"}},
			{panicNow, "oh", link.RemoteError{Text: "link: the handler panicked: oh"}},
		} {
			_, err := callText(tp.Within(t, tp.Promised(tp.Slack)), p, c.tag, c.text)
			require.Equal(t, c.want, remoteError(t, err))
			require.NotContains(t, err.Error(), "\n")
			echoes(t, p, 8)
		}

		require.Equal(t, "first", replyTo(t, p, answerTwice, "first"))
		require.Equal(t, 2, strings.Count(replyTo(t, p, lastResult, ""), "answered already"))

		_, err := callText(tp.Within(t, tp.Promised(tp.Slack)), p, answerHugely, "")
		require.ErrorIs(t, err, link.ErrTooLarge)
		require.Contains(t, remoteError(t, err).Text, "MaxSize is 1048576")
		require.Contains(t, replyTo(t, p, lastResult, ""), link.ErrTooLarge.Error())

		echoes(t, p, edgeSizes...)
		require.Zero(t, node.Stats().Drops, "no call had a second answer")
		require.Equal(t, link.Drops{HandlerErrors: 1}, tp.Call[link.Stats](server.Process, "Stats", true).Drops)
	})
}

func TestFailureReachesACallerWithATinyMaxSize(t *testing.T) {
	t.Parallel()
	transport := testlink.Transports()[0]
	_, addr := handlingServer(t, transport)
	p := dial(t, newNode(t, transport, link.Config{MaxSize: 1}), addr)
	require.Equal(t, "longer", remoteError(t, second(callText(tp.Context(t), p, returnError, "longer"))).Text)
}

func TestCallsFromRecvHaveOneAnswerToo(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c := startChild(r, Setup{Transport: r.transport, MaxSize: kib})
		r.succeeds(c.dial(r.addr))
		ctx := tp.Context(r)

		called := c.run(Job{N: 1, Sizes: []int{8}, Calls: true})
		m := r.recv()
		require.Zero(r, deadlineOf(m))
		require.ErrorContains(r, m.Fail(ctx, nil), "nil error")
		require.NoError(r, m.Fail(ctx, &link.RemoteError{Code: 3, Text: "busy"}))
		require.ErrorContains(r, m.Reply(ctx, nil), "answered already")
		require.EqualError(r, tp.Await(r, called), `link: remote error 3: "busy"`)

		called = c.run(Job{N: 1, Sizes: []int{8}, Calls: true})
		require.ErrorIs(r, r.recv().Reply(ctx, make([]byte, kib+1)), link.ErrTooLarge)
		require.ErrorContains(r, tp.Await(r, called), "the reply message is too large")
	})
}

func TestHandleKeepsToItsLimitAndEndsWithItsContext(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		const limit, calls = 70, 100 // which is more than stay idle
		type key struct{}
		ctx, stop := context.WithCancel(context.WithValue(tp.Context(r), key{}, "value"))
		defer stop()
		var running atomic.Int32
		var gate sync.RWMutex
		handled := later(func() error {
			return r.node.Handle(ctx, limit, func(ctx context.Context, m link.Message) error {
				defer running.Add(-1)
				if running.Add(1) > limit || ctx.Value(key{}) != "value" {
					return errors.New("over the limit, or without Handle's values")
				}
				gate.RLock()
				defer gate.RUnlock()
				if m.IsCall() {
					return m.Reply(ctx, nil)
				}
				<-ctx.Done()
				return nil
			})
		})
		c, p := r.client("client")
		for range 2 {
			gate.Lock()
			var answered int
			asked := tp.Go(c.Process, "Ask", Ask{Calls: calls, Patience: tp.Patience}, &answered)
			tp.Eventually(r, tp.Patience, "some are queued", func() bool {
				return p.Stats().UnansweredCalls > limit && running.Load() == limit
			})
			gate.Unlock()
			r.succeeds(asked)
			require.Equal(r, calls, answered)
			tp.Eventually(r, tp.Patience, "all have returned", func() bool { return running.Load() == 0 })
		}
		r.succeeds(c.run(Job{N: 1, Sizes: []int{8}}))
		tp.Eventually(r, tp.Patience, "one is waiting", func() bool { return running.Load() == 1 })
		stop()
		require.ErrorIs(r, tp.Await(r, handled), context.Canceled)
		require.Zero(r, running.Load())

		require.ErrorContains(r, r.node.Handle(ctx, 0, func(context.Context, link.Message) error { return nil }), "limit of 1 or more")
		require.ErrorContains(r, r.node.Handle(ctx, 1, nil), "needs a handler")
	})
}

func TestFloodOfHandleCostsAnotherCallerOneTurn(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		const backlog = 2000
		flooder, toFlooder := r.client("flooder")
		other, toOther := r.client("other")
		turns := make(chan *link.Peer)
		r.handle(1, func(ctx context.Context, m link.Message) error {
			select {
			case turns <- m.From():
			case <-ctx.Done():
			}
			return m.Reply(ctx, m.Bytes())
		})
		tp.Go(flooder.Process, "Ask", Ask{Calls: backlog, Patience: tp.Patience}, new(int))
		tp.Eventually(r, tp.Patience, "there is a backlog", func() bool { return toFlooder.Stats().UnansweredCalls >= 16 })
		for range 4 {
			called := other.run(Job{N: 1, Sizes: []int{8}, Calls: true})
			tp.Eventually(r, tp.Patience, "the call has arrived", func() bool { return toOther.Stats().UnansweredCalls == 1 })
			ahead := 0
			for tp.Await(r, turns) == toFlooder {
				ahead++
			}
			require.LessOrEqual(r, ahead, 2, "the one that is running, and one turn")
			r.succeeds(called)
			tp.Eventually(r, tp.Patience, "the call is over", func() bool { return toOther.Stats().UnansweredCalls == 0 })
		}
	})
}

func TestCloseEndsHandlers(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		contexts, handled := r.handleByWaiting(2)
		c, _ := r.client("client")
		c.run(Job{N: 1, Sizes: []int{8}})
		called := c.run(Job{N: 1, Sizes: []int{8}, Calls: true})
		tp.Await(r, contexts)
		tp.Await(r, contexts)
		require.NoError(r, r.node.Close())
		require.ErrorIs(r, tp.Await(r, handled), ucp.ErrClosed)
		require.EqualError(r, tp.Await(r, called), "EOF")
	})
}

func TestHandleAllocatesOnceForACall(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		if tp.MeasuredApart(r.T) {
			return
		}
		r.handle(4, func(ctx context.Context, m link.Message) error { return m.Reply(ctx, m.Bytes()) })
		client := newNode(r, r.transport, link.Config{}).Client(r.addr) // here, so that both ends count
		ctx, data := tp.Within(r, time.Hour), make([]byte, 8)
		require.LessOrEqual(r, allocsPerRun(1000, func() {
			reply, err := client.Call(ctx, 0, data)
			if reply.Release(); err != nil {
				r.Fatal(err)
			}
		}), int64(1))
	})
}
