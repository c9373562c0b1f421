package testpeer

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const isolatedVar = "UCXRX_TEST_ISOLATED"

// OwnNetwork runs the command that follows it with a loopback interface of its own.
var OwnNetwork = []string{"unshare", "-Urn", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}

// RanApart runs the calling test again in a new process, with a network of its
// own, and reports true. In that process it reports false, and the test goes on.
// It is for a test that measures or changes its whole process, or that needs a
// closed port to stay closed, while other tests run.
func RanApart(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedVar) != "" {
		return false
	}
	wrapper := OwnNetwork
	if os.Getenv(rdmaVar) != "" {
		wrapper = nil // the device would stay behind
	}
	cmd := Command(t, "", wrapper...)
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
