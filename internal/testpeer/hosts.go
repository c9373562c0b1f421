package testpeer

import (
	"bufio"
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Hydra is MPICH's launcher, kept to this machine.
var Hydra = strings.Fields("mpiexec.hydra -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1")

// Host is a set of namespaces that UCX takes for a machine of its own.
type Host struct {
	IP     string
	holder string // the id of the process that keeps the namespaces
}

// Hosts makes two hosts, with a veth pair between their devices eth0. They
// share a new user namespace, and go when the test ends.
func Hosts(t testing.TB) [2]Host { return twoHosts(t, "--ipc") }

// Networks is Hosts with one IPC namespace, within which UCX would share memory.
func Networks(t testing.TB) [2]Host { return twoHosts(t) }

func twoHosts(t testing.TB, apart ...string) [2]Host {
	t.Helper()
	a := FirstHost(t)
	b := a.another(t, apart...)
	a.IP, b.IP = "192.0.2.1", "192.0.2.2"
	Cable(t, Port{a, "eth0", a.IP}, Port{b, "eth0", b.IP})
	return [2]Host{a, b}
}

// FirstHost makes one that has only a loopback interface, in a new user namespace.
func FirstHost(t testing.TB) Host {
	return newHost(t, []string{"unshare", "--net", "--mount", "--ipc", "--user", "--map-root-user"})
}

// Neighbor makes another such host, which can be cabled to h.
func (h Host) Neighbor(t testing.TB) Host { return h.another(t, "--ipc") }

func (h Host) another(t testing.TB, apart ...string) Host {
	return newHost(t, slices.Concat(h.Enter(), []string{"unshare", "--net", "--mount"}, apart))
}

func newHost(t testing.TB, wrapper []string) Host {
	t.Helper()
	h := Host{holder: hold(t, wrapper)}
	h.Run(t, MountSys+" && ip link set lo up")
	return h
}

// MountSys is the shell command that shows UCX the devices of the caller's own network, and not the
// machine's. A container's /sys is read-only, and a new one may not be less so. Debian 13's mount
// asks for that in time only with the older system call.
const MountSys = "LIBMOUNT_FORCE_MOUNT2=always mount -r -t sysfs sysfs /sys"

// Port is a new device of a host, and its address in a network of 256.
type Port struct {
	Host       Host
	Device, IP string
}

// Cable joins two hosts with a veth pair.
func Cable(t testing.TB, a, b Port) {
	t.Helper()
	a.Host.Run(t, fmt.Sprintf("ip link add %s type veth peer name %s netns %s", a.Device, b.Device, b.Host.holder))
	for _, p := range []Port{a, b} {
		p.Host.Run(t, fmt.Sprintf("ip address add %s/24 dev %s && ip link set %[2]s up", p.IP, p.Device))
	}
	a.Host.AwaitCarrier(t, a.Device)
	b.Host.AwaitCarrier(t, b.Device)
}

// AwaitCarrier waits for what makes a device usable, which the kernel may take a second to show.
func (h Host) AwaitCarrier(t testing.TB, device string) {
	t.Helper()
	h.Run(t, fmt.Sprintf("until ip link show %s | grep -q 'state UP'; do sleep 0.02; done", device))
}

// hold starts a process behind wrapper that lives until the test does not.
func hold(t testing.TB, wrapper []string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), wrapper[0], slices.Concat(wrapper[1:], []string{"sh", "-c", "echo && exec cat"})...)
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	ready, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	if _, err := bufio.NewReader(ready).ReadByte(); err != nil {
		t.Fatalf("%v: %v: %s", wrapper, cmd.Wait(), &complaint)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it by then
	return strconv.Itoa(cmd.Process.Pid)
}

// Enter runs the command that follows it on h, without the variable that keeps other tests on the loopback interface.
func (h Host) Enter() []string {
	return []string{"env", "-u", "UCX_NET_DEVICES", defaultsVar + "=1", "nsenter", "--target", h.holder, "--user", "--preserve-credentials", "--net", "--ipc", "--mount"}
}

// PullCable takes the link down. Neither host is sent a word of it.
func (h Host) PullCable(t testing.TB) { h.Run(t, "ip link set eth0 down") }

// Run runs a script that must succeed.
func (h Host) Run(t testing.TB, script string) {
	t.Helper()
	h.Output(t, script)
}

// Output is Run, and gives what the script has printed.
func (h Host) Output(t testing.TB, script string) string {
	t.Helper()
	return Shell(t, script, h.Enter()...)
}
