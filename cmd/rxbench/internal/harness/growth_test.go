package harness

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestGrowthSeesAPeakThatHasPassed(t *testing.T) {
	for _, size := range []int{128 << 20, 64 << 20} { // the second lies below the first's peak
		var g Growth
		require.NoError(t, g.Start())
		memory, err := unix.Mmap(-1, 0, size, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
		require.NoError(t, err)
		require.NoError(t, unix.Munmap(memory))
		peak, err := g.Peak()
		require.NoError(t, err)
		require.InDelta(t, size, peak, 32<<20)
	}
}
