package testpeer

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/ucp"
)

// rdmaVar names an RDMA device, such as rxe0:1. Tests then run on it alone.
const rdmaVar = "UCXRX_TEST_RDMA"

// Patience bounds a wait that should end at once, generously for a busy machine.
var Patience = Slowed(time.Minute)

// Transports are the ones that tests run over, by UCX's names.
func Transports() []string {
	if os.Getenv(rdmaVar) != "" {
		return []string{"rc"}
	}
	return []string{"sm", "tcp"}
}

// EachTransport runs f as a subtest for each of Transports.
func EachTransport(t *testing.T, f func(t *testing.T, transport string)) {
	for _, transport := range Transports() {
		t.Run(transport, func(t *testing.T) { f(t, transport) })
	}
}

// Config selects one transport, on the loopback interface or the RDMA device.
func Config(transport string) ucp.Config {
	device := "lo"
	if transport == "rc" {
		device = os.Getenv(rdmaVar)
	}
	return ucp.Config{Transports: []string{transport}, Devices: []string{device}}
}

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

// Context ends after Patience.
func Context(t testing.TB) context.Context { return Within(t, Patience) }

// Within ends after d.
func Within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	t.Cleanup(cancel)
	return ctx
}

// Await receives from c, and fails the test after Patience.
func Await[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience):
		require.FailNow(t, "timed out")
	}
	return value
}

// Eventually polls ok, and fails the test after limit.
func Eventually(t testing.TB, limit time.Duration, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !ok(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "not within %v: %s", limit, what)
	}
}

// Rounds is n, or a twentieth of it under -short.
func Rounds(n int) int {
	if testing.Short() {
		return max(n/20, 2)
	}
	return n
}

// Slack is what a busy machine may add to a time limit that the library promises.
const Slack = time.Second

// Slowed is a promised time limit, stretched on RDMA, where the device may be emulated.
func Slowed(d time.Duration) time.Duration {
	if os.Getenv(rdmaVar) != "" {
		return 10 * d
	}
	return d
}
