//go:build !race

// The race detector ends the process when one of its atomic operations faults.

package pages

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestProbeAgreesWithTheSystem(t *testing.T) {
	page := os.Getpagesize()
	mem, err := Kernel.Buffer(5 * page)
	require.NoError(t, err)
	defer Kernel.Unmap(mem)
	mem[1] = 7
	require.NoError(t, unix.Mprotect(mem[page:2*page], unix.PROT_READ))
	require.NoError(t, unix.Mprotect(mem[3*page:4*page], unix.PROT_NONE))
	for _, find := range []func([]byte) (bool, error){probe, Protection} {
		for end, want := range map[int]bool{1: false, 2: false, page: false, page + 1: true, 3 * page: true} {
			readOnly, err := find(mem[1:end])
			require.NoError(t, err)
			require.Equal(t, want, readOnly, "up to %d", end)
		}
		_, err := find(mem[1:])
		require.ErrorContains(t, err, fmt.Sprint("cannot be read at offset ", 3*page-1))
	}
	require.EqualValues(t, 7, mem[1])
}
