package testpeer

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/ucp"
)

const defaultsVar = "UCXRX_TEST_DEFAULTS"

// RanWithDefaults is RanApart, where neither the test nor its children have a UCX_ variable.
func RanWithDefaults(t *testing.T) bool {
	t.Helper()
	if OnRDMA() {
		t.Skip("on RDMA a test has no network of its own, in which UCX could take every device")
	}
	if RanApart(t) {
		return true
	}
	for _, entry := range os.Environ() {
		// This one only spares each process 0.4 s, and scripts/check-all runs without it.
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "UCX_") && name != "UCX_MEM_MMAP_HOOK_MODE" {
			require.NoError(t, os.Unsetenv(name))
		}
	}
	require.NoError(t, os.Setenv(defaultsVar, "1"))
	return false
}

// Route is a transport, and how a test's processes come to use it.
type Route struct {
	Transport string
	UCX       ucp.Config // zero, except on RDMA
	Wrapper   []string   // for each child
}

// OverTCP keeps a child from sharing memory with any other process, as another host would.
var OverTCP = Route{Transport: "tcp", Wrapper: []string{"unshare", "--ipc"}}

// EachRoute runs f as a parallel subtest that RanWithDefaults, over shared memory and over TCP.
// On RDMA it runs f apart, on the device.
func EachRoute(t *testing.T, f func(*testing.T, Route)) {
	EachTransport(t, func(t *testing.T, transport string) {
		switch {
		case OnRDMA():
			if !RanApart(t) {
				f(t, Route{Transport: transport, UCX: Config(transport)})
			}
		case RanWithDefaults(t):
		case transport == "tcp":
			f(t, OverTCP)
		default:
			f(t, Route{Transport: transport})
		}
	})
}

// HeldBack waits until a sender that has begun stands still, and requires that to be short of its total.
// A busy machine can only make it return sooner.
func HeldBack(t testing.TB, total int, sent func() int) {
	t.Helper()
	last, since := 0, time.Now()
	Eventually(t, Patience, "the sender stands still", func() bool {
		if n := sent(); n != last {
			last, since = n, time.Now()
		}
		return last > 0 && time.Since(since) > Slowed(150*time.Millisecond)
	})
	require.Less(t, last, total, "the sender was never held back")
}

// Growth gives a check that a process has not grown by more than limit bytes since this call.
// Under a sanitizer, which keeps freed memory, only the plain run's check counts.
func Growth(t testing.TB, pid, limit int) (check func()) {
	before := Resident(t, pid)
	return func() {
		t.Helper()
		grown := Resident(t, pid) - before
		t.Logf("process %d has grown by %d MiB, of %d at most", pid, grown>>20, limit>>20)
		if !Sanitized() {
			require.LessOrEqual(t, grown, limit)
		}
	}
}
