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
	unshare := []string{"unshare", "--net", "--mount"} // UCX finds devices in /sys
	a := Host{"192.0.2.1", hold(t, slices.Concat(unshare, []string{"--ipc", "--user", "--map-root-user"}))}
	b := Host{"192.0.2.2", hold(t, slices.Concat(a.Wrapper(), unshare, apart))}
	a.run(t, "ip link add eth0 type veth peer name eth0 netns "+b.holder)
	hosts := [2]Host{a, b}
	for _, h := range hosts {
		// A container's /sys is read-only, and a new one may not be less so. Debian 13's
		// mount asks for that in time only with the older system call.
		h.run(t, "LIBMOUNT_FORCE_MOUNT2=always mount -r -t sysfs sysfs /sys")
		h.run(t, fmt.Sprintf("ip address add %s/24 dev eth0 && ip link set lo up && ip link set eth0 up", h.IP))
	}
	for _, h := range hosts { // UCX passes over a device until its carrier shows
		h.run(t, "until grep -qx up /sys/class/net/eth0/operstate; do sleep 0.05; done")
	}
	return hosts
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

// Wrapper runs the command that follows it on h, with eth0 as UCX's device.
func (h Host) Wrapper() []string {
	return []string{"nsenter", "--target", h.holder, "--user", "--preserve-credentials", "--net", "--ipc", "--mount", "env", "UCX_NET_DEVICES=eth0"}
}

// PullCable takes the link down. Neither host is sent a word of it.
func (h Host) PullCable(t testing.TB) { h.run(t, "ip link set eth0 down") }

func (h Host) run(t testing.TB, script string) {
	t.Helper()
	Shell(t, script, h.Wrapper()...)
}
