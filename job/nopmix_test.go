//go:build !ucxrx_pmix

package job

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// scripts/check-all pmix does this under the real mpirun.
func TestWithoutTheTagPMIxIsRefusedByName(t *testing.T) {
	joined.Store(false)
	t.Setenv("PMIX_NAMESPACE", "1")
	t.Setenv("PMIX_RANK", "0")
	t.Setenv("OMPI_COMM_WORLD_SIZE", "4")
	for _, outerLaunchersSocket := range []string{"", "999"} {
		t.Setenv("PMI_FD", outerLaunchersSocket)
		_, err := Join(t.Context())
		require.ErrorIs(t, err, ErrUnsupportedLauncher)
		require.ErrorContains(t, err, "-tags ucxrx_pmix")
	}
	t.Setenv("OMPI_COMM_WORLD_SIZE", "1")
	j, err := Join(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, j.Size())
}
