// Package testpeer gives tests real second processes: the test binary, run
// again, with a UCX worker that the test controls.
package testpeer

import (
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	roleVar = "UCXRX_TEST_ROLE"
	// lifetime bounds a child whose parent has hung. A soak's bystanders live longest.
	lifetime = 2 * time.Hour
)

// Roles are programs that a test can run in a child, by name.
type Roles map[string]func() error

// Init must be the first call in TestMain. In a child it does not return.
func Init(roles Roles) {
	if !OnRDMA() && os.Getenv(defaultsVar) == "" {
		_ = os.Setenv("UCX_NET_DEVICES", "lo")
	}
	showUCXsLog()
	role := os.Getenv(roleVar)
	if role == "" {
		return
	}
	time.AfterFunc(lifetime, func() { panic("test child outlived its limit") })
	run := roles[role]
	if run == nil {
		run = ownRoles[role]
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Command runs a role, behind wrapper if one is given, such as "nohup".
func Command(t testing.TB, role string, wrapper ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(t, err)
	if os.Getenv(mixedVar) == "rc" {
		wrapper = slices.Concat(OverTCP.Wrapper, wrapper)
	}
	argv := slices.Concat(wrapper, []string{self})
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	// The race detector otherwise waits a second at exit.
	cmd.Env = append(os.Environ(), roleVar+"="+role, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Process is a child that serves remote calls on its stdin and stdout.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	client *rpc.Client
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// Serve is a role that offers the methods of service until the parent is done.
func Serve[T any](service *T) error {
	server := rpc.NewServer()
	if err := server.RegisterName("Child", service); err != nil {
		return err
	}
	server.ServeConn(pipes{os.Stdin, os.Stdout})
	return nil
}

// Spawn starts a role that calls Serve. The test fails if the child crashes.
func Spawn(t testing.TB, role string, wrapper ...string) *Process {
	p := &Process{t: t, cmd: Command(t, role, wrapper...)}
	p.cmd.Cancel = nil // cleanup ends it, after any calls that other cleanups make
	p.cmd.WaitDelay = 0
	p.cmd.Stderr = os.Stderr
	in, inErr := p.cmd.StdinPipe()
	out, outErr := p.cmd.StdoutPipe()
	require.NoError(t, errors.Join(inErr, outErr, p.cmd.Start()))
	p.client = rpc.NewClient(pipes{out, in})
	t.Cleanup(p.Reap)
	return p
}

// Go starts a call. Its result comes on the channel, as text.
func Go[A, R any](p *Process, method string, arg A, reply *R) <-chan error {
	result := make(chan error, 1)
	call := p.client.Go("Child."+method, arg, reply, nil)
	go func() { result <- (<-call.Done).Error }()
	return result
}

// Call makes a call that must succeed.
func Call[R, A any](p *Process, method string, arg A) (reply R) {
	p.t.Helper()
	require.NoError(p.t, Await(p.t, Go(p, method, arg, &reply)), method)
	return reply
}

// Pid is the child's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends sig. After SIGKILL the child is a zombie until Reap.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(sig))
	if sig == syscall.SIGSTOP { // it takes effect a little later
		p.awaitStop()
	}
}

func (p *Process) awaitStop() {
	p.t.Helper()
	stopped, pid := make(chan error, 1), p.Pid()
	go func() { stopped <- unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED, nil) }()
	require.NoError(p.t, Await(p.t, stopped))
}

// Reap kills the child, if it still runs, and waits for it.
func (p *Process) Reap() {
	if p.client == nil {
		return
	}
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	_ = p.client.Close()
	p.client = nil // the test's cleanup keeps p, and a soak makes thousands
	status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signal() != syscall.SIGKILL && !p.cmd.ProcessState.Success() {
		p.t.Errorf("child %d crashed: %v", p.Pid(), p.cmd.ProcessState)
	}
}
