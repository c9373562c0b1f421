package testpeer

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Linux hands out ports from 32768 up, so one that came from port 0 can go to
// any of UCX's sockets as soon as its listener has closed. These never do.
const firstPort, lastPort = 20000, 32767

var portsTried atomic.Int32

// ClosedAddress is a loopback address at which nothing listens unless the test
// says so: for a dial that must be refused, or a server that restarts.
func ClosedAddress(t testing.TB) string {
	t.Helper()
	require.NotEmpty(t, os.Getenv(isolatedVar), "call RanApart first, or another test may choose the same port")
	for {
		port := firstPort + portsTried.Add(1)
		address := fmt.Sprintf("127.0.0.1:%d", port)
		l, err := net.Listen("tcp", address) // on RDMA, tests share the machine's network
		if err == nil {
			require.NoError(t, l.Close())
			return address
		}
		require.Less(t, port, int32(lastPort), "no port is free: %v", err)
	}
}
