package testpeer

import (
	"os"
	"testing"

	"github.com/ucxrx/ucxrx/ucp"
)

// rdmaVar names an RDMA device, such as rxe0:1. Tests then run on it alone.
const rdmaVar = "UCXRX_TEST_RDMA"

// mixedVar makes such a run one with default transports, so that shared memory, RDMA and TCP are all open.
// Its value is the one that messages should take: "sm", or "rc", for which no child shares memory.
const mixedVar = "UCXRX_TEST_MIXED"

// Mixed reports such a run.
func Mixed() bool { return os.Getenv(mixedVar) != "" }

// OnRDMA reports a run of either kind.
func OnRDMA() bool { return os.Getenv(rdmaVar) != "" }

// UsesDevice reports that an RDMA card moves large messages, puts and gets on a transport, with no help from the peer.
func UsesDevice(transport string) bool { return transport == "rc" || Mixed() }

// Transports are the ones that tests run over, by UCX's names.
func Transports() []string {
	switch {
	case Mixed():
		return []string{os.Getenv(mixedVar)}
	case OnRDMA():
		return []string{"rc"}
	case !HasUCX:
		return []string{"tcp"}
	}
	return []string{"sm", "tcp"}
}

// EachTransport runs f as a parallel subtest for each of Transports.
func EachTransport(t *testing.T, f func(t *testing.T, transport string)) { EachOf(t, Transports(), f) }

// EachOf runs f as a parallel subtest for each of these transports.
func EachOf(t *testing.T, transports []string, f func(t *testing.T, transport string)) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			f(t, transport)
		})
	}
}

// Config selects one transport, on the loopback interface or the RDMA device. In a Mixed run it leaves that to UCX.
func Config(transport string) ucp.Config {
	if transport == os.Getenv(mixedVar) {
		return ucp.Config{}
	}
	device := "lo"
	if transport == "rc" {
		device = os.Getenv(rdmaVar)
	}
	return ucp.Config{Transports: []string{transport}, Devices: []string{device}}
}
