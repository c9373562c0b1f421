package ucp_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// connectionRequest is what UCX sends first on a TCP connection. A port that takes it answers.
func connectionRequest() []byte {
	const magic, managementID, requestEvent = 0xCAFEBABE12345678, 32, 1
	from := [unix.SizeofSockaddrInet4]byte{unix.AF_INET, 0, 0, 1, 127, 0, 0, 1}
	flagsAndSerial := make([]byte, 9)
	request := slices.Concat(binary.NativeEndian.AppendUint32(nil, requestEvent), flagsAndSerial, from[:])
	header := append(binary.NativeEndian.AppendUint64(nil, magic), managementID)
	return append(binary.NativeEndian.AppendUint32(header, uint32(len(request))), request...)
}

// knock connects to a peer's one port, and sends first.
func knock(t *testing.T, peer *tp.Peer, first []byte) net.Conn {
	ports := listeningPorts(t, peer.Pid())
	require.Len(t, ports, 1)
	conn, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(ports[0]))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(tp.Patience)))
	require.NoError(t, second(conn.Write(first)))
	return conn
}

func answer(conn net.Conn) error { return second(conn.Read(make([]byte, 1))) }

func TestPortLetsInOnlyThoseWithTheAddress(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Guard)
	if tp.RanWithDefaults(t) {
		return
	}
	open := tp.Start(t, tp.Setup{UCX: ucp.Config{NativePeers: true}})
	require.NoError(t, answer(knock(t, open, connectionRequest())), "an open port takes this request")

	server := tp.Start(t, tp.Setup{})
	server.StartPool(rxpool.Config{})
	descriptors := len(tp.Descriptors(t, server.Pid()))
	var silent []net.Conn
	for range 20 {
		silent = append(silent, knock(t, server, nil))
	}
	wrongKey := bytes.Repeat([]byte{1}, 16)
	for _, first := range [][]byte{connectionRequest(), slices.Concat(wrongKey, connectionRequest()), wrongKey[:5]} {
		require.ErrorIs(t, answer(knock(t, server, first)), syscall.ECONNRESET)
	}

	// This is libucp itself, with the port and with no knowledge of keys.
	tp.Shell(t, tp.MountSys+"; ip link add a0 up type veth peer name a1; ip link set a1 up; ip address add 192.0.2.1/24 dev a0; ip link show a0")
	stranger := tp.Start(t, tp.Setup{UCX: ucp.Config{NativePeers: true}}, tp.OverTCP.Wrapper...)
	stranger.Connect(tp.Target{Address: ucp.AsAnotherProgramSeesIt(server.Address, "192.0.2.1")})
	require.ErrorContains(t, tp.Await(t, stranger.Send(tp.Msg{Tag: 1})), "peer is gone")
	tp.Eventually(t, tp.Patience, "strangers hold no descriptor", func() bool { return len(tp.Descriptors(t, server.Pid())) <= descriptors })

	sent := tp.OverTCP.Sender(t, server.Address).Send(tp.Msg{Tag: 2, Size: mib})
	require.Equal(t, []tp.Msg{{Tag: 2, Size: mib}}, server.Receive(1))
	require.NoError(t, tp.Await(t, sent))
	for _, conn := range silent {
		require.ErrorIs(t, answer(conn), syscall.ECONNRESET)
	}
}

// The guard belongs to a worker, so one process can have both kinds.
func TestGuardedAndOpenWorkersShareAProcess(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	for _, nativePeers := range []bool{false, true, false} {
		route := tp.OverTCP
		route.UCX.NativePeers = nativePeers
		_, w := tp.Open(t, route.UCX, ucp.WorkerConfig{})
		pool, err := rxpool.New(w, rxpool.Config{})
		require.NoError(t, err)
		peer := route.Sender(t, w.Address())
		peer.StartPool(rxpool.Config{})
		peer.Echo()
		ep, err := w.Connect(peer.Address, ucp.EndpointConfig{})
		require.NoError(t, err)
		require.NoError(t, ep.Send(tp.Context(t), 1, make([]byte, mib)))
		m, err := pool.Recv(tp.Context(t))
		require.NoError(t, err)
		require.Len(t, m.Bytes(), mib)
		require.Equal(t, []string{"tcp"}, ep.Transports())
		m.Release()
	}
}

// defaultRig has a worker with nothing set but NativePeers, and a listener.
func defaultRig(t *testing.T, nativePeers bool) (*rig, *ucp.Listener) {
	r := (&rig{T: t, transport: "all"}).with(func(s *tp.Setup) { s.UCX = ucp.Config{NativePeers: nativePeers} })
	return r, r.listen("127.0.0.1:0")
}

func TestEndsThatDifferAreRefusedByName(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Guard)
	if tp.RanWithDefaults(t) {
		return
	}
	for _, c := range []struct {
		nativePeers bool
		theirs      ucp.Config
		wrapper     []string
		want        string
	}{
		{false, ucp.Config{NativePeers: true}, nil, "NativePeers is true at the peer"},
		{true, ucp.Config{}, nil, "NativePeers is false at the peer"},
		{false, ucp.Config{}, []string{"env", "UCXRX_FIXES=n"}, "UCXRX_FIXES"},
		{false, ucp.Config{Settings: map[string]string{"TCP_TX_SEG_SIZE": "8k"}}, nil, "TCP_TX_SEG_SIZE"},
	} {
		r, l := defaultRig(t, c.nativePeers)
		peer := tp.Start(t, tp.Setup{UCX: c.theirs}, c.wrapper...)
		require.ErrorContains(t, second(r.worker.Connect(peer.Address, ucp.EndpointConfig{})), c.want)

		dialed := peer.Dial(tp.Target{HostPort: l.Addr().String()})
		require.ErrorContains(t, second(l.Accept(tp.Context(t), ucp.EndpointConfig{})), c.want)
		require.ErrorContains(t, tp.Await(t, dialed), "the same Config.NativePeers and segment sizes")

		dialed = tp.Start(t, r.setup).Dial(tp.Target{HostPort: l.Addr().String()})
		require.NoError(t, second(l.Accept(tp.Context(t), ucp.EndpointConfig{})), "the listener goes on")
		require.NoError(t, tp.Await(t, dialed))
	}
}

func TestCPeerNeedsNativePeers(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Guard)
	if tp.RanWithDefaults(t) {
		return
	}
	const want = "set Config.NativePeers"
	program := buildC(t, "echo")
	for mode, cfg := range errorModes {
		r, l := defaultRig(t, false)
		cfg.ConnectTimeout = -1 // so that only a prompt error can end a wait

		other, _ := defaultRig(t, true)
		c := &cPeer{rig: r}
		c.start(program, "address", mode, fmt.Sprintf("%x", other.worker.Address().Native()))
		require.ErrorContains(t, second(r.worker.Connect(ucp.FromNative(c.readAddress()), cfg)), want)

		require.Nil(t, r.worker.Address().Native())
		require.ErrorContains(t, second(r.pool().Recv(tp.Context(t))), want)

		c = &cPeer{rig: r}
		c.start(program, "dial", mode, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
		require.ErrorContains(t, second(l.Accept(tp.Context(t), cfg)), want)

		c = &cPeer{rig: r}
		c.start(program, "listen", mode, "-")
		require.ErrorContains(t, second(r.worker.Dial(tp.Context(t), "127.0.0.1:"+c.readLine(), cfg)), want)
	}
}

func TestSharedMemoryIsTheUsersAlone(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Segments)
	if tp.RanWithDefaults(t) {
		return
	}
	c, _ := tp.Open(t, ucp.Config{RMA: true}, ucp.WorkerConfig{})
	b, err := c.NewSharedBuffer(mib)
	require.NoError(t, err)
	defer b.Close()

	table, err := os.ReadFile("/proc/sysvipc/shm")
	require.NoError(t, err)
	segments := strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
	require.NotEmpty(t, segments)
	for _, segment := range segments {
		require.Regexp(t, `600$`, strings.Fields(segment)[2], segment)
	}
	for fd := range 1024 {
		path := fmt.Sprint("/proc/self/fd/", fd)
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "/dev/shm/") {
			file, err := os.Stat(path)
			require.NoError(t, err)
			require.EqualValues(t, 0o600, file.Mode().Perm(), target)
		}
	}
}

func init() { roles["traceable"] = reportCMAUnderYama }

// reportCMAUnderYama stands in for Yama, which this kernel may lack: a filter grants every
// PR_SET_PTRACER. With ptrace_scope 1, UCX has its cma transport only if it was granted one.
func reportCMAUnderYama() error {
	const number, firstArgument = 0, 16 // in struct seccomp_data
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: number},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PRCTL, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: firstArgument},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.PR_SET_PTRACER, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO}, // with errno 0
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	c, err := ucp.NewContext(ucp.Config{Transports: []string{"sysv", "cma"}})
	fmt.Print(err)
	if err != nil {
		return nil
	}
	return c.Close()
}

func TestYamaStaysAsItWas(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Ptrace)
	if tp.RanWithDefaults(t) {
		return
	}
	tp.Shell(t, "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama")
	for scope, want := range map[string]string{"0": "<nil>", "1": "'cma' is not available"} {
		require.NoError(t, os.WriteFile("/proc/sys/kernel/yama/ptrace_scope", []byte(scope), 0o600))
		out, err := tp.Command(t, "traceable").CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Contains(t, string(out), want, "ptrace_scope %s", scope)
	}
}
