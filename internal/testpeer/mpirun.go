package testpeer

import (
	"cmp"
	"os"
	"testing"
)

// Mpirun is Open MPI's launcher, or the one that UCXRX_TEST_MPIRUN names. It
// listens on every interface, so it belongs behind OwnNetwork.
func Mpirun(t testing.TB) []string {
	// Two that share a directory race to make and remove it.
	return []string{"env", "TMPDIR=" + t.TempDir(), cmp.Or(os.Getenv("UCXRX_TEST_MPIRUN"), "mpirun.openmpi"),
		"--allow-run-as-root", "--oversubscribe", "--bind-to", "none"}
}
