package ucp_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestBadConfigNamesTheCause(t *testing.T) {
	t.Parallel()
	child := tp.Spawn(t, "peer")
	set := func(name, value string) ucp.Config { return ucp.Config{Settings: map[string]string{name: value}} }
	for _, c := range []struct {
		cfg  ucp.Config
		want string
	}{
		{ucp.Config{Transports: []string{"pigeon"}}, "pigeon.*Config.Transports"},
		{ucp.Config{Transports: []string{"tcp", "pigeon"}}, "pigeon.*Config.Transports"},
		{ucp.Config{Devices: []string{"nosuch0"}}, "nosuch0.*Devices"},
		{set("NO_SUCH", "1"), "no setting \"NO_SUCH\".*ucx_info -c"},
		{set("", "1"), "no setting"},
		{set("RNDV_THRESH", "lots"), "RNDV_THRESH cannot be \"lots\""},
		{set("TCP_NODELAY", "perhaps"), "TCP_NODELAY cannot be \"perhaps\""},
		{set("TLS", "tcp\x00"), "NUL"},
		{set("MM_FIFO_SIZE", "3"), "power of two"},
		{set("TCP_TX_SEG_SIZE", "1m"), "segment size"},
		{ucp.Config{Settings: map[string]string{"TLS": "tcp", "ucx_tls": "sm"}}, "TLS twice"},
	} {
		// In a child, since UCX leaks a little when it fails to make a worker.
		err := tp.Await(t, tp.Go(child, "Open", tp.Setup{UCX: c.cfg}, new(ucp.Address)))
		require.Error(t, err, c.want)
		require.Regexp(t, c.want, err.Error())
	}
}

func TestConfigAsPeopleTypeIt(t *testing.T) {
	t.Parallel()
	if tp.RanApart(t) {
		return
	}
	require.NoError(t, os.Setenv("UCX_TLS", "sm")) // Config beats the environment
	for _, cfg := range []ucp.Config{
		{Transports: []string{" TCP\r\n"}, Devices: []string{" lo ", ""}},
		{Transports: []string{"tcp, self"}},
		{Settings: map[string]string{" ucx_tls ": " tcp "}},
	} {
		_, w := tp.Open(t, cfg, ucp.WorkerConfig{})
		ep, err := w.Connect(tp.Start(t, tp.Setup{UCX: tp.Config("tcp")}).Address, ucp.EndpointConfig{})
		require.NoError(t, err)
		require.Equal(t, []string{"tcp"}, ep.Transports())
	}
}

func TestEnvironmentBeatsOurDefaults(t *testing.T) {
	t.Parallel()
	if tp.RanApart(t) {
		return
	}
	require.NoError(t, os.Setenv("UCX_MM_ERROR_HANDLING", "n"))
	cfg := ucp.Config{Transports: []string{"sm", "tcp"}, Devices: []string{"lo"}}
	_, w := tp.Open(t, cfg, ucp.WorkerConfig{})
	ep, err := w.Connect(tp.Start(t, tp.Setup{UCX: cfg}).Address, ucp.EndpointConfig{})
	require.NoError(t, err)
	require.Equal(t, []string{"tcp"}, ep.Transports())
}

func init() {
	// Makes workers with pools until a limit stops it, and prints the error.
	roles["exhaust"] = func() error {
		c, err := ucp.NewContext(ucp.Config{})
		for i := 0; err == nil && i < 40; i++ {
			var w *ucp.Worker
			if w, err = c.NewWorker(ucp.WorkerConfig{}); err == nil {
				_, err = rxpool.New(w, rxpool.Config{MaxSize: 1 << 30})
			}
		}
		fmt.Print(ucp.Version(), ": ", err)
		if c == nil {
			return nil
		}
		return c.Close()
	}
}

func TestSystemLimitsAreNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ setup, want string }{
		"address space": {"ulimit -v 16000000", "use mode Probe.*ulimit -v"},
		"descriptors":   {"ulimit -n 64", "ulimit -n"},
		"shared memory": {"export UCX_TLS=posix; mount -t tmpfs -o size=2m none /dev/shm", "/dev/shm more room"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "address space" && tp.Sanitized() {
				t.Skip("sanitizers reserve terabytes, and cannot start under ulimit -v; the plain run covers this")
			}
			// UCX leaks a little when it fails to make a worker.
			out, err := tp.Command(t, "exhaust", "env", "ASAN_OPTIONS=detect_leaks=0", "unshare", "-Urm", "sh", "-c", c.setup+` && exec "$0"`).CombinedOutput()
			require.NoError(t, err, "%s", out)
			require.Regexp(t, c.want, string(out))
		})
	}
}

func TestLoadedVersionIsTheOneAskedFor(t *testing.T) {
	t.Parallel()
	want := os.Getenv("UCXRX_TEST_UCX_VERSION")
	if want == "" {
		t.Skip("needs UCXRX_TEST_UCX_VERSION, which scripts/test sets")
	}
	require.Equal(t, want, ucp.Version())
}

func TestOlderLibraryIsRefused(t *testing.T) {
	t.Parallel()
	older := os.Getenv("UCXRX_TEST_OLDER_UCX")
	if older == "" {
		t.Skip("needs UCXRX_TEST_OLDER_UCX, the directory of a UCX older than the one built against")
	}
	out, err := tp.Command(t, "exhaust", "env", "LD_LIBRARY_PATH="+older).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Regexp(t, `^1\.\d+\.\d+: ucp: built against UCX `+ucp.Version()[:4]+`, but UCX 1\.\d+\.\d+ is loaded`, string(out))
}
