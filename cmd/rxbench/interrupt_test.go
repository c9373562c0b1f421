package main

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// startOnTerminal gives the process a pseudo-terminal as its standard error,
// and returns once the progress line shows that messages flow.
func startOnTerminal(t *testing.T, line string) *process {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = master.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	tty, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", n), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)

	p := prepare(t, line)
	p.cmd.Stderr = tty
	p.start()
	require.NoError(t, tty.Close())
	go func() { _, _ = io.Copy(&p.stderr, master) }()
	p.await(&p.stderr, `B: [1-9]\d* iterations \(0%\)`)
	return p
}

// ctrlC signals the process group, as a terminal does.
func (p *process) ctrlC() *process {
	p.t.Helper()
	require.NoError(p.t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT))
	return p
}

func TestCtrlCPrintsWhatWasMeasured(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"-t tag_lat -s 8", "-t tag_bw -s 1M --transport tcp", "-t ucp_put_bw -s 64k"} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			p := startOnTerminal(t, endless+" "+line)
			second := p.second()
			p.ctrlC().exits(130)
			assert.Regexp(t, `B +[1-9].*\(partial\)\n$`, p.stdout.String())
			assert.False(t, running(second))
		})
	}
}

func TestCtrlCWorksWhenThePeerIsFrozen(t *testing.T) {
	t.Parallel()
	p := startOnTerminal(t, endless)
	second := p.second()
	require.NoError(t, syscall.Kill(second, syscall.SIGSTOP))
	p.ctrlC().exits(130)
	assert.Contains(t, p.stdout.String(), "(partial)")
	assert.False(t, running(second))
}

func TestAnInterruptedClientLetsTheServerEndWell(t *testing.T) {
	t.Parallel()
	server, address := startServer(t)
	doc := startOnTerminal(t, endless+" --json "+address).ctrlC().exits(130).document()
	assert.EqualValues(t, "interrupted", doc.Status)
	require.Len(t, doc.Results, 1)
	assert.True(t, doc.Results[0].Partial)
	server.exits(0)
}

func TestAWaitingServerEndsOnASignal(t *testing.T) {
	t.Parallel()
	server, _ := startServer(t)
	require.NoError(t, server.cmd.Process.Signal(syscall.SIGTERM))
	server.exits(143)
}

func TestADeadPeerEndsTheRun(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"shm", "tcp"} {
		line := endless + " --transport " + transport
		t.Run(transport+"/second process", func(t *testing.T) {
			t.Parallel()
			p := start(t, line)
			require.NoError(t, syscall.Kill(p.second(), syscall.SIGKILL))
			assert.Contains(t, p.exits(exitFailed).stderr.String(), "the peer went away")
		})
		t.Run(transport+"/client", func(t *testing.T) {
			t.Parallel()
			server, address := startServer(t)
			client := startOnTerminal(t, line+" -t tag_bw "+address)
			require.NoError(t, client.cmd.Process.Kill())
			assert.Contains(t, server.exits(exitFailed).stderr.String(), "the peer went away")
		})
	}
}

func TestAFrozenPeerEndsTheRun(t *testing.T) {
	t.Parallel()
	const silent = "no message from the peer for 2s"
	// A peer frozen inside a write to shared memory wedges the worker, which shows first.
	for transport, cause := range map[string]string{"tcp": silent, "shm": silent + "|has not finished a write"} {
		line := endless + " --timeout 2s --transport " + transport
		t.Run(transport+"/second process", func(t *testing.T) {
			t.Parallel()
			p := start(t, line)
			second := p.second()
			require.NoError(t, syscall.Kill(second, syscall.SIGSTOP))
			assert.Regexp(t, cause, p.exits(exitFailed).stderr.String())
			assert.False(t, running(second))
		})
		t.Run(transport+"/client", func(t *testing.T) {
			t.Parallel()
			server, address := startServer(t)
			client := startOnTerminal(t, line+" "+address)
			require.NoError(t, client.cmd.Process.Signal(syscall.SIGSTOP))
			assert.Regexp(t, cause, server.exits(exitFailed).stderr.String())
		})
	}
}

func TestTheSecondProcessDiesWithTheFirst(t *testing.T) {
	t.Parallel()
	p := start(t, endless)
	second := p.second()
	require.NoError(t, p.cmd.Process.Kill())
	tp.Eventually(t, tp.Promised(10*time.Second), "it is gone", func() bool { return !running(second) })
}
