package link_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// journal keeps each record that a logger writes.
type journal struct {
	mu      sync.Mutex
	records []string
}

func (j *journal) Write(record []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records = append(j.records, string(record))
	return len(record), nil
}

// await checks that the record with all these parts is on one line.
func (j *journal) await(t testing.TB, parts ...string) {
	t.Helper()
	tp.Eventually(t, tp.Patience, fmt.Sprint("a record has ", parts), func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		return slices.ContainsFunc(j.records, func(record string) bool {
			lacks := func(part string) bool { return !strings.Contains(record, part) }
			return !slices.ContainsFunc(parts, lacks) && strings.Count(record, "\n") == 1
		})
	})
}

func TestLogHasEachEventWithItsPeerAndCause(t *testing.T) {
	t.Parallel()
	log := new(journal)
	r := newRig(t, testlink.Transports()[0], link.Config{
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Identify: func(_ net.Conn, name string) (any, error) {
			if name == "eve" {
				return nil, errors.New("unknown")
			}
			return "user " + name, nil
		},
	})
	r.handle(1, func(ctx context.Context, m link.Message) error { return obey(ctx, m, new(error)) })

	c, p := r.client("two\nlines")
	peer := `peer="two\nlines" addr=` + p.RemoteAddr().String()
	require.Equal(t, "user two\nlines", p.Identity())
	require.Nil(t, p.TLS())
	log.await(t, `INFO msg="link: connected"`, peer, "transports="+p.Transports()[0])

	require.Error(t, tp.Await(t, c.call(Timed{Tag: panicNow})))
	log.await(t, `ERROR msg="link: handler panicked"`, peer, "link_test.obey")
	require.Error(t, tp.Await(t, c.call(Timed{Tag: returnError, Size: 1})))
	log.await(t, `DEBUG msg="link: call failed"`, peer, `tag=8 cause="\x00"`)
	r.succeeds(c.run(Job{N: 1, Sizes: []int{8}}))
	log.await(t, `WARN msg="link: handler failed"`, peer, "not a call")
	c.Reap()
	log.await(t, `WARN msg="link: connection failed"`, peer, "peer is gone")

	eve := newNode(t, r.transport, link.Config{Name: "eve"})
	require.ErrorIs(t, second(eve.Dial(tp.Context(t), r.addr)), link.ErrRefused)
	log.await(t, `WARN msg="link: refused" peer=eve addr=127.0.0.1:`, "cause=unknown")

	_, addr := echoServer(t, Setup{Name: "echo", Transport: r.transport})
	server := dial(t, r.node, addr)
	require.Nil(t, server.Identity())
	require.NoError(t, server.Close())
	log.await(t, `INFO msg="link: closed" peer=echo addr=`+addr)
}

func TestPeerStatsCountBothWays(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		sent := c.run(Job{N: 400, Sizes: []int{3, 5}}) // of which most are packed
		r.succeeds(sent)
		r.steps(400)
		called := c.call(Timed{Size: mib})
		m := r.recv()
		open := later(func() error { return second(callText(tp.Context(r), p, 0, "ten bytes.")) })
		tp.Eventually(r, tp.Patience, "the call is open", func() bool { return p.Stats().OpenCalls == 1 })
		require.Equal(r, link.PeerStats{
			MessagesSent: 1, BytesSent: 10, MessagesReceived: 401, BytesReceived: 1600 + mib, OpenCalls: 1, UnansweredCalls: 1,
		}, p.Stats())

		require.NoError(r, m.Reply(tp.Context(r), make([]byte, 7)))
		r.succeeds(called)
		held := later(func() error { return second(Job{N: 5, Sizes: []int{64 * kib}}.run(tp.Context(r), p, nil)) })
		tp.Eventually(r, tp.Patience, "a wait shows while it lasts", func() bool { return p.Stats().CreditWait > 0 })
		require.Empty(r, held)
		c.start("Echo")
		r.succeeds(held)
		r.succeeds(open)
		require.NoError(r, p.Close())
		got := p.Stats()
		require.Positive(r, got.CreditWait)
		require.Equal(r, got, p.Stats(), "the wait is over")
		got.CreditWait = 0
		require.Equal(r, link.PeerStats{MessagesSent: 7, BytesSent: 17 + 320*kib, MessagesReceived: 402, BytesReceived: 1610 + mib}, got)
	})
}
