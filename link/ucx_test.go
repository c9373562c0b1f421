//go:build linux && cgo && !ucxrx_noucx

package link_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/engine"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

func init() { takeovers = append(takeovers, &engine.Takeover) }

func TestCleanCloseLogsNothing(t *testing.T) {
	t.Parallel()
	transport := tp.Transports()[0]
	if tp.RanApart(t) {
		return
	}
	var log strings.Builder
	ucp.SetLogger(slog.New(slog.NewTextHandler(&log, nil)))
	r := newRig(t, transport, link.Config{})
	c := startChild(t, Setup{Name: "client", Transport: transport})
	for round := range tp.Scaled(20, 200) {
		r.succeeds(c.dial(r.addr))
		if p := r.peer("client"); round%2 == 0 {
			require.NoError(t, p.Close())
		} else {
			r.succeeds(c.start("HangUp"))
			tp.Await(t, p.Done())
		}
	}
	require.NoError(t, r.node.Close()) // which waits for the logger
	require.Empty(t, log.String())
}

func TestCrowdSpillsFromSharedMemoryToTheSocket(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]tp.Limit{"devshm": tp.DevShm, "segments": tp.Segments} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tp.NeedsFixes(t)
			if tp.RanApart(t) {
				return
			}
			peers := tp.Scaled(16, 80)
			tp.Shell(t, fmt.Sprintf(mountDevShm, tp.Scaled(20, dockersMiB)))
			server, addr := echoServer(t, Setup{UCX: memoryAndTCP})
			if limit == tp.Segments {
				tp.Call[bool](server.Process, "Squeeze", limit)
				tp.Call[bool](server.Process, "Ease", tp.Scaled(24, 64))
			}
			node := newNode(t, "", link.Config{UCX: memoryAndTCP})
			var dials []<-chan error
			for range peers {
				dials = append(dials, later(func() error { return second(node.Dial(tp.Context(t), addr)) }))
			}
			for _, dialed := range dials {
				require.NoError(t, tp.Await(t, dialed))
			}
			transports := make(map[string]int)
			for _, p := range node.Peers() {
				echoes(t, p, 8, 5000, 300*kib)
				transports[p.Transports()[0]]++
			}
			t.Log(transports)
			require.Len(t, node.Peers(), peers)
			require.NotZero(t, transports["tcp"])
		})
	}
}

func TestTransportListsAreUCXsToRead(t *testing.T) {
	t.Parallel()
	for list, want := range map[string]string{"^mm": "tcp", "^sysv,posix": "tcp", "^tcp,posix": "sysv"} {
		_, addr := echoServer(t, Setup{UCX: ucp.Config{Settings: map[string]string{"TLS": list}}})
		var transport string
		client := startChild(t, Setup{}, "env", "UCX_TLS="+list)
		require.NoError(t, tp.Await(t, tp.Go(client.Process, "Visit", Visit{addr, tp.Patience}, &transport)), list)
		require.Equal(t, want, transport, list)
	}
}
