package ucp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func init() { roles["guest"] = actLikeAGoProgram }

// actLikeAGoProgram uses signals in every usual way while messages flow.
func actLikeAGoProgram() error {
	var log, profile bytes.Buffer
	ucp.SetLogger(slog.New(slog.NewTextHandler(&log, nil)))
	c, err := ucp.NewContext(ucp.Config{}) // warns about a transport in UCX_TLS
	if err != nil {
		return err
	}
	from, fromErr := c.NewWorker(ucp.WorkerConfig{})
	to, toErr := c.NewWorker(ucp.WorkerConfig{})
	if err := errors.Join(fromErr, toErr, pprof.StartCPUProfile(&profile)); err != nil {
		return err
	}
	pool, poolErr := rxpool.New(to, rxpool.Config{})
	ep, err := from.Connect(to.Address(), ucp.EndpointConfig{})
	ctx, p := context.Background(), make([]byte, mib)
	for end := time.Now().Add(300 * time.Millisecond); time.Now().Before(end); {
		if err := errors.Join(poolErr, err, syscall.Kill(os.Getpid(), syscall.SIGHUP)); err != nil {
			return err
		}
		if !recoversFromNil() {
			return errors.New("a nil dereference did not panic")
		}
		if err = ep.Send(ctx, 1, p); err == nil {
			var m rxpool.Message
			m, err = pool.Recv(ctx)
			m.Release()
		}
	}
	pprof.StopCPUProfile()
	if err := errors.Join(err, ep.Close(), c.Close()); err != nil {
		return err
	}
	if !regexp.MustCompile(`level=WARN msg=.*cuda_copy.* ucx=ucp_context.c:\d+`).Match(log.Bytes()) || profile.Len() == 0 {
		return fmt.Errorf("profile of %d bytes, and log %q", profile.Len(), log.String())
	}
	return nil
}

func recoversFromNil() (recovered bool) {
	defer func() { _, recovered = recover().(runtime.Error) }()
	var nowhere map[int]*bool
	return !*nowhere[0]
}

func TestSignalsAndOutputAreGosOwn(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Signals)
	for _, transport := range []string{"sm", "tcp"} {
		out, err := tp.Command(t, "guest", "env", "UCX_NET_DEVICES=lo", "UCX_TLS=cuda_copy,"+transport, "nohup").CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Empty(t, string(out))
	}
}

func TestChildrenInheritNothing(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.CloseOnExec)
	everywhere(t, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		peer, exchange := r.echoing(tp.Setup{UCX: tp.Config(r.transport)})
		exchange(tp.Context(r), 1, make([]byte, mib))
		ep, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{})
		require.NoError(r, err)
		ports := listeningPorts(r, peer.Pid())
		require.Equal(r, r.transport == "tcp", len(ports) > 0)

		inherited := func(parent *tp.Process) []string {
			child := tp.Call[int](parent, "StartSleeper", true)
			r.Cleanup(func() { require.NoError(r, syscall.Kill(child, syscall.SIGKILL)) })
			tp.Eventually(r, tp.Patience, "the child has loaded", func() bool {
				stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", child))
				return err == nil && strings.Contains(string(stat), "(sleep) S")
			})
			return tp.Descriptors(r, child)
		}
		withoutUCX := tp.Spawn(r, "peer")
		require.Equal(r, inherited(withoutUCX), inherited(peer.Process))
		peer.Reap()
		tp.Await(r, ep.Done())
		for _, port := range ports {
			_, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(port))
			require.ErrorIs(r, err, syscall.ECONNREFUSED)
		}
	})
}

func listeningPorts(t testing.TB, pid int) (ports []int) {
	out, err := exec.Command("ss", "-Hltnp").Output()
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(fmt.Sprintf(`:(\d+) .*pid=%d,`, pid)).FindAllSubmatch(out, -1) {
		port, _ := strconv.Atoi(string(match[1]))
		ports = append(ports, port)
	}
	return ports
}

func TestSeparateUserNamespaces(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		setup := tp.Setup{UCX: tp.Config(transport)}
		from, to := tp.Start(t, setup, "unshare", "-Ur"), tp.Start(t, setup, "unshare", "-Ur")
		to.StartPool(rxpool.Config{})
		from.Connect(tp.Target{Address: to.Address})
		require.NoError(t, tp.Await(t, from.Send(tp.Msg{Tag: 1, Size: mib})))
		require.Equal(t, []tp.Msg{{Tag: 1, Size: mib}}, to.Receive(1))
		to.Reap()
		require.ErrorContains(t, tp.Await(t, from.EndpointError()), "peer is gone")
	})
}

func TestSharedMemoryAcrossNetworkNamespacesIsRefused(t *testing.T) {
	t.Parallel()
	peer := tp.Start(t, tp.Setup{UCX: ucp.Config{Transports: []string{"sm"}}}, "unshare", "-Urn")
	_, err := newRig(t, "sm").worker.Connect(peer.Address, ucp.EndpointConfig{})
	require.ErrorIs(t, err, ucp.ErrUnreachable)
	require.ErrorContains(t, err, "network namespace")
}
