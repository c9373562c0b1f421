package compare

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// The server of ucx_perftest listens on every interface, so this only ever runs
// in a network namespace of its own. It takes the program, the two CPUs, a limit
// in seconds, flags for both ends and the client's flags. The limit holds even if rxbench is killed.
// 0A is TCP's LISTEN.
const perftestScript = `set -e
program=$1 server=$2 client=$3 limit="timeout --foreground -s KILL $4" both=$5
shift 5
ip link set lo up
$limit "$program" $both -c "$server" >/dev/null 2>&1 &
for try in $(seq 1000); do
	grep -qs ' 0A ' /proc/net/tcp /proc/net/tcp6 && break
	sleep 0.005
done
$limit "$program" 127.0.0.1 $both -c "$client" "$@" || { kill $!; exit 1; }
wait`

var (
	versionLine = regexp.MustCompile(`(?i)version:? (\d+\.\d+\.\d+)`)
	// The CSV's one row ends with the overall rate.
	finalRow = regexp.MustCompile(`(?m)^ *\d+,.*, *(\d+)$`)
)

// Perftest is a stock ucx_perftest. The zero value is none.
type Perftest struct{ path, flags string }

// FindPerftest returns the ucx_perftest on PATH, or why it cannot be compared with the
// given version of UCX.
func FindPerftest(ctx context.Context, version string) (Perftest, error) {
	path, err := exec.LookPath("ucx_perftest")
	if err != nil {
		return Perftest{}, errors.New("it is not on PATH")
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return Perftest{}, err
	}
	// ucx_perftest cannot print its version, but the ucx_info beside it can.
	out, err := output(ctx, filepath.Join(filepath.Dir(path), "ucx_info"), "-v")
	if err != nil {
		return Perftest{}, fmt.Errorf("its version is unknown: %w", err)
	}
	if m := versionLine.FindSubmatch(out); m == nil || string(m[1]) != version {
		first, _, _ := bytes.Cut(out, []byte("\n"))
		return Perftest{}, fmt.Errorf("%s has %q; put the one of UCX %s first on PATH", path, bytes.Trim(first, "# "), version)
	}
	if _, err := output(ctx, "unshare", "-Urn", "ip", "link", "set", "lo", "up"); err != nil {
		return Perftest{}, fmt.Errorf("it needs a network namespace: %w", err)
	}
	if bytes.Contains(out, []byte("--with-mpi")) { // as Debian 13's is, which would expect a launcher
		return Perftest{path, "-P 0"}, nil
	}
	return Perftest{path: path}, nil
}

// sample runs w over shared memory for about d, with the server on cpus[0].
func (p Perftest) sample(ctx context.Context, w harness.Work, d time.Duration, cpus []int) (harness.Sample, error) {
	// It takes only a count, so guess one: 8 bytes a nanosecond, and a cost for each message.
	test, nanos := harness.TagBW, 100+w.Size/8
	if w.Test == harness.Latency {
		test, nanos = harness.TagLat, 2*(300+w.Size/8)
	}
	n := max(int(d)/nanos, 8)
	// The size is in plain digits: ucx_perftest would read 64k as 64.
	out, err := output(ctx, "unshare", "-Urn", "sh", "-c", perftestScript, "sh", p.path,
		strconv.Itoa(cpus[0]), strconv.Itoa(cpus[1]), fmt.Sprint(harness.Timeout.Seconds()), p.flags,
		"-t", string(test), "-s", strconv.Itoa(w.Size), "-n", strconv.Itoa(n), "-w", strconv.Itoa(n/2), "-f", "-v")
	if err != nil {
		return harness.Sample{}, err
	}
	var rate float64 // it has more digits than the latency, and counts both legs too
	if m := finalRow.FindSubmatch(out); m != nil {
		rate, _ = strconv.ParseFloat(string(m[1]), 64) // the pattern admits only digits
	}
	if rate == 0 {
		return harness.Sample{}, fmt.Errorf("no rate in %q", out)
	}
	return harness.Sample{Messages: int64(n) * w.Test.Messages(), Nanos: 1e9 / rate, MiBPerSecond: rate * float64(w.Size) / (1 << 20)}, nil
}

// output runs a command without the user's UCX settings.
func output(ctx context.Context, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, harness.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "UCX_") })
	cmd.Env = append(cmd.Env, "UCX_TLS=sm", "UCX_NET_DEVICES=lo")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(out))
	}
	return out, nil
}
