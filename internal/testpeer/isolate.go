package testpeer

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const isolatedVar = "UCXRX_TEST_ISOLATED"

// OwnNetwork runs the command that follows it with a loopback interface of its own.
var OwnNetwork = []string{"unshare", "-Urn", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}

// RanApart runs the calling test again in a new process, with a network, mounts
// and System V memory of its own, and reports true. In that process it reports false, and the test goes on.
// It is for a test that measures or changes its whole process, or that needs a
// ClosedAddress, while other tests run.
func RanApart(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedVar) != "" {
		return false
	}
	network := OwnNetwork
	if OnRDMA() {
		network = []string{"unshare", "-Ur"} // the machine's, or the device would stay behind
	}
	cmd := Command(t, "", slices.Concat(network, []string{"unshare", "--mount", "--ipc"})...)
	cmd.Env = append(cmd.Env, isolatedVar+"=1")
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd.Args = append(cmd.Args, "-test.v", "-test.parallel=1", "-test.run="+only)
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") || f.Name == "test.gocoverdir" || f.Name == "test.timeout" {
			cmd.Args = append(cmd.Args, "-"+f.Name+"="+f.Value.String())
		}
	})
	out, err := cmd.CombinedOutput()
	t.Logf("in a process of its own:\n%s", out)
	require.NoError(t, err)
	require.Contains(t, string(out), "--- PASS: "+t.Name()+" ")
	return true
}

// MeasuredApart is RanApart for a test of allocations or resident memory, which it skips under a sanitizer.
func MeasuredApart(t *testing.T) bool {
	t.Helper()
	if Sanitized() {
		t.Skip("sanitizers allocate, and keep freed memory; the plain run covers this")
	}
	return RanApart(t)
}

// Shell runs a script that must succeed, such as one that changes what RanApart has set apart, and gives its output.
func Shell(t testing.TB, script string, wrapper ...string) string {
	t.Helper()
	line := slices.Concat(wrapper, []string{"sh", "-ec", script})
	out, err := exec.CommandContext(Context(t), line[0], line[1:]...).CombinedOutput()
	require.NoError(t, err, "%s: %s", script, out)
	return string(out)
}
