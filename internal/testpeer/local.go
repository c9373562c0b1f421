package testpeer

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/ucp"
)

// rdmaVar names an RDMA device, such as rxe0:1. Tests then run on it alone.
const rdmaVar = "UCXRX_TEST_RDMA"

// Transports are the ones that tests run over, by UCX's names.
func Transports() []string {
	if os.Getenv(rdmaVar) != "" {
		return []string{"rc"}
	}
	return []string{"sm", "tcp"}
}

// EachTransport runs f as a parallel subtest for each of Transports.
func EachTransport(t *testing.T, f func(t *testing.T, transport string)) {
	for _, transport := range Transports() {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			f(t, transport)
		})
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
