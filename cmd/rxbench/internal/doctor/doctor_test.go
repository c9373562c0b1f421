package doctor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// The kernel's settings are the whole machine's, so a test cannot change them.
func TestKernelSettingsAreJudged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "setting")
	assert.Equal(t, "unknown", kernelSetting("topic", path, overcommit).value)
	for _, c := range []struct {
		judge       func(string) finding
		text, value string
		want        verdict
	}{
		{overcommit, "0", "vm.overcommit_memory = 0", fine},
		{overcommit, "1", "vm.overcommit_memory = 1", fine},
		{overcommit, "2", "vm.overcommit_memory = 2", warning},
		{hugePages, "[always] madvise never", "transparent_hugepage = always", fine},
		{hugePages, "always [madvise] never", "transparent_hugepage = madvise", fine},
		{hugePages, "always madvise [never]", "transparent_hugepage = never", warning},
	} {
		require.NoError(t, os.WriteFile(path, []byte(c.text+"\n"), 0o600))
		f := kernelSetting("topic", path, c.judge)
		assert.Equal(t, c.value, f.value)
		assert.Equal(t, c.want, f.verdict, c.text)
	}
}

func TestALockedMemoryLimitMattersOnlyWithRDMA(t *testing.T) {
	var before unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &before))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 32 << 10, Max: before.Max}))
	defer func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &before)) }()

	for r, want := range map[engine.Resource]verdict{{Transport: "rc_verbs", Device: "mlx5_0:1"}: warning, {Transport: "tcp", Device: "lo"}: fine} {
		_, rdma := transports(engine.Survey{Resources: []engine.Resource{r}})
		assert.Equal(t, want, lockedMemory(rdma).verdict, r)
	}
}
