package ucp_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

func needsAllTransports(t *testing.T) {
	if !tp.Mixed() {
		t.Skip("needs an RDMA device beside the other transports: scripts/test-rdma runs it in its guest")
	}
}

func pinnedKiB(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	n, err := strconv.Atoi(string(regexp.MustCompile(`VmPin:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	return n
}

func TestDefaultWorkerHasNoRDMALanesToItself(t *testing.T) {
	t.Parallel()
	needsAllTransports(t)
	peer := withPool(tp.Start(t, tp.Setup{}))
	peer.Connect(tp.Target{Address: peer.Address})
	require.Equal(t, []string{"sysv"}, peer.Transports())
	passes(t, peer, peer)
	alone := pinnedKiB(t, peer.Pid())

	far := withPool(tp.Start(t, tp.Setup{}, tp.OverTCP.Wrapper...))
	connectsBothWays(t, far, peer)
	connected := pinnedKiB(t, peer.Pid())
	t.Logf("a worker pins %d KiB by itself, and %d KiB with a peer over RDMA", alone, connected)
	require.Less(t, alone, connected/2)
}

func TestDefaultWorkerTakesEachPeerOnItsBestTransport(t *testing.T) {
	t.Parallel()
	needsAllTransports(t)
	_, w := tp.Open(t, ucp.Config{}, ucp.WorkerConfig{})
	pool := (&rig{T: t, worker: w}).pool()
	receives := func(from *tp.Peer, to ucp.Address, want string) {
		from.Connect(tp.Target{Address: to})
		require.Regexp(t, want, fmt.Sprint(from.Transports()))
		sent := from.Send(tp.Msg{Tag: 1, Size: mib})
		m, err := pool.Recv(tp.Context(t))
		require.NoError(t, err)
		require.True(t, tp.Intact(m.Tag(), m.Bytes()))
		m.Release()
		require.NoError(t, tp.Await(t, sent))
	}
	if tp.Transports()[0] == "sm" {
		receives(tp.Start(t, tp.Setup{}), w.Address(), `^\[sysv`)
	}
	receives(tp.Start(t, tp.Setup{}), ucp.FromAnotherHost(w.Address()), `^\[rc_\w+\]$`)
	receives(tp.Start(t, tp.Setup{UCX: ucp.Config{Transports: []string{"tcp"}}}), w.Address(), `^\[tcp\]$`)
}
