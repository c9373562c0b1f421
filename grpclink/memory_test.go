package grpclink_test

import (
	"context"
	"errors"
	"io"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/grpclink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// maxBytes is a default server's budget.
const maxBytes = 256 * mib

var neverReads = streamMethod("NeverReads", bothWays, func(s serverStream) error {
	<-s.Context().Done()
	return nil
})

func (*remote) FreeMemory(bool, *bool) error { debug.FreeOSMemory(); return nil }

// hoarder is a server with default settings, and a client that sends it what no handler reads.
type hoarder struct {
	*testing.T
	server *tp.Process
	conn   *grpclink.Conn
	before int // the server's resident memory
	sent   atomic.Int64
}

func eachHoarder(t *testing.T, f func(*hoarder)) {
	tp.EachRoute(t, func(t *testing.T, route tp.Route) {
		h := &hoarder{T: t, server: tp.Spawn(t, "server", route.Wrapper...)}
		addr := tp.Call[string](h.server, "Start", Setup{Transport: route.Transport, Defaults: true})
		var err error
		h.conn, err = grpclink.NewClient(addr, grpclink.ClientConfig{Link: link.Config{UCX: route.UCX}})
		require.NoError(t, err)
		defer h.conn.Close()
		awaitPath(t, h.conn, Setup{Transport: route.Transport}.path())
		require.NoError(t, pingPong(8)(tp.Context(t), h.conn, 1))
		h.before = tp.Resident(t, h.server.Pid())
		f(h)
	})
}

// upload starts a stream of n messages, and gives the function that cancels it.
func (h *hoarder) upload(message *blob, n int) (cancel func()) {
	ctx, stop := context.WithCancel(tp.Context(h))
	s, err := openStream(ctx, h.conn, bothWays, neverReads)
	require.NoError(h, err)
	ended := later(func() (err error) {
		for ; n > 0 && err == nil; n-- {
			if err = s.Send(message); err == nil {
				h.sent.Add(int64(len(message.GetValue())))
			}
		}
		return err
	})
	return func() {
		stop()
		if err := tp.Await(h, ended); !errors.Is(err, io.EOF) {
			require.NoError(h, err)
		}
	}
}

func (h *hoarder) awaitSent(bytes int) {
	tp.Eventually(h, tp.Patience, "the server has the messages", func() bool { return h.sent.Load() >= int64(bytes) })
}

func (h *hoarder) grown() int {
	tp.Call[bool](h.server, "FreeMemory", true)
	return tp.Resident(h, h.server.Pid()) - h.before
}

// awaitGrownBelow proves nothing under a sanitizer, which keeps freed memory.
func (h *hoarder) awaitGrownBelow(bytes int, what string) {
	tp.Eventually(h, tp.Promised(10*time.Second), what, func() bool { return tp.Sanitized() || h.grown() < bytes })
}

func TestCancelledUploadsLeaveFewMappingsAndNoMemory(t *testing.T) {
	t.Parallel()
	eachHoarder(t, func(h *hoarder) {
		streams, message := tp.Scaled(300, 1400), sized(1100)
		mappings := tp.MappingCount(h, h.server.Pid())
		var cancels []func()
		for range streams {
			cancels = append(cancels, h.upload(message, 230))
		}
		h.awaitSent(min(streams*230*1100, maxBytes*9/10))
		full := h.grown()
		for i := 0; i < streams; i += 2 {
			cancels[i]()
		}
		h.awaitGrownBelow(streams/2*360*kib+16*mib, "their memory is back")
		after := tp.MappingCount(h, h.server.Pid())
		h.Logf("the server grew by %d MiB, and from %d to %d mappings", full/mib, mappings, after)
		if !tp.Sanitized() { // it makes mappings of its own
			require.Less(h, after, mappings+60)
		}
		for i := 1; i < streams; i += 2 {
			cancels[i]()
		}
		h.awaitGrownBelow(24*mib, "all memory is back")
	})
}

func TestUnreadLargeMessagesStayWithinTheBudget(t *testing.T) {
	t.Parallel()
	eachHoarder(t, func(h *hoarder) {
		const size = 4_000_000
		message := sized(size)
		for range tp.Scaled(80, 200) {
			defer h.upload(message, 1)()
		}
		h.awaitSent(maxBytes - 2*size)
		for _, others := range []work{upload(size), upload(100), unaryCalls(mib, 1), pingPong(64)} {
			require.NoError(h, others(tp.Context(h), h.conn, 4))
		}
		require.LessOrEqual(h, h.sent.Load(), int64(maxBytes))
		grown := h.grown()
		h.Logf("the server grew by %d MiB", grown/mib)
		if !tp.Sanitized() {
			require.Less(h, grown, maxBytes+40*mib, "which has room for the messages that were read")
		}
	})
}
