package testpeer

import (
	"os"
	"testing"

	"github.com/ucxrx/ucxrx/ucp"
)

// rdmaVar names an RDMA device, such as rxe0:1. Tests then run on it alone.
const rdmaVar = "UCXRX_TEST_RDMA"

// OnRDMA reports such a run.
func OnRDMA() bool { return os.Getenv(rdmaVar) != "" }

// Transports are the ones that tests run over, by UCX's names.
func Transports() []string {
	switch {
	case OnRDMA():
		return []string{"rc"}
	case !HasUCX:
		return []string{"tcp"}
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
