//go:build linux && cgo && !ucxrx_noucx

package testpeer

import (
	"log/slog"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/ucp"
)

// HasUCX is false in the build without it.
const HasUCX = true

var ownRoles = Roles{"peer": servePeer}

func showUCXsLog() {
	if os.Getenv("UCXRX_TEST_LOG") != "" {
		ucp.SetLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})))
	}
}

// NeedsFix skips a test that UCX would fail, or abort, with the fixes turned off.
// scripts/check-all also runs some of them anyway, to see that they do fail.
func NeedsFix(t testing.TB, fix ucxfix.Fix) {
	if !ucxfix.Enabled() && os.Getenv("UCXRX_TEST_UNFIXED") == "" {
		t.Skipf("it needs the fix %q, and the fixes are turned off", fix)
	}
}

// NeedsFixes is NeedsFix for a test that also runs without UCX.
func NeedsFixes(t testing.TB) { NeedsFix(t, ucxfix.Assertions) }

// Open makes a context and a worker in this process, closed after the test.
func Open(t testing.TB, cfg ucp.Config, wcfg ucp.WorkerConfig) (*ucp.Context, *ucp.Worker) {
	t.Helper()
	c, err := ucp.NewContext(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() }) // tests of Close check its result
	w, err := c.NewWorker(wcfg)
	require.NoError(t, err)
	return c, w
}

// Start starts a peer on the route.
func (r Route) Start(t testing.TB, cfg ucp.WorkerConfig) *Peer {
	t.Helper()
	return Start(t, Setup{UCX: r.UCX, Worker: cfg}, r.Wrapper...)
}

// Sender starts a peer with an endpoint to a.
func (r Route) Sender(t testing.TB, a ucp.Address) *Peer {
	t.Helper()
	p := r.Start(t, ucp.WorkerConfig{})
	p.Connect(Target{Address: a, Endpoint: ucp.EndpointConfig{Linger: Patience}})
	return p
}
