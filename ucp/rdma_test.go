package ucp_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// If UCX registered a slice with an RDMA device, the next slice at that address
// would be sent from the pages that Go has given back, with no error.
func TestSlicesSentAcrossFreeOSMemory(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.StartPool(rxpool.Config{})
		tp.AcrossFreeOSMemory(r, 4*mib, func(tag ucp.Tag, p []byte) {
			require.NoError(r, ep.Send(tp.Context(r), tag, tp.Fill(tag, p)))
			require.Equal(r, []tp.Msg{{Tag: tag, Size: 4 * mib}}, peer.Receive(1))
		})
	})
}

// A registered slice is given to the device, whose registration must go with the Buffer.
func TestSlicesRegisteredAcrossFreeOSMemory(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		const size = 2 * mib
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.Connect(tp.Target{Address: r.worker.Address()})
		peer.StartPool(rxpool.Config{})
		tp.AcrossFreeOSMemory(r, size, func(tag ucp.Tag, p []byte) {
			b, err := r.context.Register(tp.Fill(tag, p))
			require.NoError(r, err)
			request, err := ep.StartSend(tag, b, 0, size)
			require.NoError(r, err)
			require.NoError(r, request.Wait(tp.Context(r)))
			require.Equal(r, []tp.Msg{{Tag: tag, Size: size}}, peer.Receive(1))

			receive, err := r.worker.StartRecv(ucp.Filter{}, b, 0, size)
			require.NoError(r, err)
			peer.Send(tp.Msg{Tag: 100 + tag, Size: size})
			require.NoError(r, second(receive.Wait(tp.Context(r))))
			require.NoError(r, b.Close())
			require.True(r, tp.Intact(100+tag, p))
		})
	})
}

func TestBufferIsRegisteredWithTheDeviceOnce(t *testing.T) {
	t.Parallel()
	if !slices.Contains(tp.Transports(), "rc") {
		t.Skip("only RDMA registers memory; scripts/test-rdma runs this")
	}
	const size, part = 75 * 64 * kib, 13*64*kib + 1 // lengths that none of UCX's own has
	registered := func(least, most int) (n int) {
		out, err := exec.Command("rdma", "resource", "show", "mr").CombinedOutput()
		require.NoError(t, err, "%s", out)
		for _, found := range regexp.MustCompile(` mrlen (\d+) `).FindAllSubmatch(out, -1) {
			if length, _ := strconv.Atoi(string(found[1])); length >= least && length <= most {
				n++
			}
		}
		return n
	}
	r := newRig(t, "rc")
	b := r.register(tp.Mapped(t, size))
	require.Equal(t, 1, registered(size, size))
	sender, receiver := r.worker, newRig(t, "rc") // a second context, which registers at first use
	ep, err := sender.Connect(receiver.worker.Address(), ucp.EndpointConfig{})
	require.NoError(t, err)
	tp.Fill(1, b.Bytes()[1:][:part])
	receive, err := receiver.worker.StartRecv(ucp.Filter{}, b, size-part, part)
	require.NoError(t, err)
	request, err := ep.StartSend(1, b, 1, part)
	require.NoError(t, err)
	require.NoError(t, errors.Join(second(receive.Wait(tp.Context(t))), request.Wait(tp.Context(t))))
	require.True(t, tp.Intact(1, b.Bytes()[size-part:]))
	require.Equal(t, 2, registered(size, size))
	require.Zero(t, registered(part, part+8*kib))

	require.NoError(t, ep.Close())
	require.NoError(t, receiver.context.Close())
	require.Equal(t, 1, registered(size, size))
	require.NoError(t, b.Close())
	require.Zero(t, registered(size, size), "the pages stay pinned")
}

// queuePairs counts a process's live ones. On soft-RoCE those that UCX has closed
// stay listed, in state ERR.
func (r *rig) queuePairs(pid int) int {
	if r.transport != "rc" {
		return 0
	}
	out, err := exec.Command("rdma", "resource", "show", "qp").CombinedOutput()
	require.NoError(r, err, "%s", out)
	n := 0
	for _, owner := range regexp.MustCompile(` state RTS .* pid (\d+) `).FindAllSubmatch(out, -1) { // a thread, in fact
		if _, err := os.Stat(fmt.Sprintf("/proc/%d/task/%s", pid, owner[1])); err == nil {
			n++
		}
	}
	require.Positive(r, n, "a worker has one from the start:\n%s", out)
	return n
}

func init() {
	roles["connect over RDMA"] = func() error {
		c, err := ucp.NewContext(tp.Config("rc"))
		if err != nil {
			return err
		}
		w, err := c.NewWorker(ucp.WorkerConfig{})
		if err == nil {
			_, err = w.Connect(ucp.FromAnotherHost(w.Address()), ucp.EndpointConfig{})
		}
		fmt.Print(err)
		return c.Close()
	}
}

func TestLowLockedMemoryLimitIsNamed(t *testing.T) {
	t.Parallel()
	if !slices.Contains(tp.Transports(), "rc") {
		t.Skip("only RDMA locks memory; scripts/test-rdma runs this")
	}
	// The first is too little for a worker, the second, a common default, for a connection.
	for _, limit := range []int{0, 8 * mib} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			t.Parallel()
			// In a user namespace even root lacks CAP_IPC_LOCK, which lifts the limit.
			// Without the library's checks, UCX would retry for ever.
			out, err := tp.Command(t, "connect over RDMA", "timeout", "-sKILL", "2m",
				"unshare", "-U", "prlimit", "--memlock="+strconv.Itoa(limit)).CombinedOutput()
			require.NoError(t, err, "%s", out)
			require.Contains(t, string(out), "raise the locked-memory limit (ulimit -l)")
		})
	}
}
