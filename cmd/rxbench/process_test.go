package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
)

const (
	// asMain makes the test binary act as rxbench, so that both processes of a
	// run are built with the tests' flags, such as -race.
	asMain   = "RXBENCH_TEST_AS_MAIN"
	patience = 2 * time.Minute
	endless  = "-w 0 -n 1000000000000"
)

func TestMain(m *testing.M) {
	if os.Getenv(asMain) != "" {
		main()
	}
	m.Run()
}

// output may be read while a process writes to it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// process is a real rxbench.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	limit          *time.Timer // kills it
	stdout, stderr output
}

func prepare(t *testing.T, line string) *process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	ctx, kill := context.WithCancel(t.Context())
	p := &process{t: t, cmd: exec.CommandContext(ctx, self, strings.Fields(line)...), limit: time.AfterFunc(patience, kill)}
	p.cmd.Env = append(os.Environ(), asMain+"=1", "UCX_NET_DEVICES=lo", "GORACE=atexit_sleep_ms=0")
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	p.cmd.WaitDelay = 5 * time.Second
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Start())
	p.t.Cleanup(func() { _ = p.cmd.Wait() }) // the test's context has killed it by then
	return p
}

func start(t *testing.T, line string) *process {
	t.Helper()
	return prepare(t, line).start()
}

// startServer also returns the address that it listens on.
func startServer(t *testing.T) (*process, string) {
	t.Helper()
	p := start(t, "--server -p 0")
	return p, p.await(&p.stderr, `listening on (\S+)\n`)[1]
}

func (p *process) await(o *output, pattern string) []string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	require.Eventually(p.t, func() bool { return re.MatchString(o.String()) }, patience, 5*time.Millisecond,
		"no %q in %s, with stderr %s", pattern, o, &p.stderr)
	return re.FindStringSubmatch(o.String())
}

func (p *process) exits(status int) *process {
	p.t.Helper()
	_ = p.cmd.Wait()
	// testify stops at a long line, which JSON is.
	require.Equal(p.t, status, p.cmd.ProcessState.ExitCode(), "stderr:\n%s\nstdout:\n%.20000s", &p.stderr, &p.stdout)
	return p
}

func (p *process) document() report.Pair {
	p.t.Helper()
	var doc report.Pair
	require.NoError(p.t, json.Unmarshal([]byte(p.stdout.String()), &doc))
	return doc
}

// second waits for the table's heading, and returns the second process's id.
func (p *process) second() int {
	p.t.Helper()
	p.await(&p.stdout, "iterations")
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	require.NoError(p.t, err)
	for _, path := range stats {
		pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		require.NoError(p.t, err)
		if _, parent := stat(pid); parent == p.cmd.Process.Pid {
			return pid
		}
	}
	require.FailNow(p.t, "no second process")
	return 0
}

// stat returns zero values for a process that is gone.
func stat(pid int) (state string, parent int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, _ = fmt.Sscan(string(text[bytes.LastIndexByte(text, ')')+1:]), &state, &parent)
	return state, parent
}

func running(pid int) bool {
	state, _ := stat(pid)
	return state != "" && state != "Z"
}
