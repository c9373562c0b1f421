package testpeer

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/ucp"
)

// Map reserves memory as a program would, behind UCX's back.
func Map(size int) ([]byte, error) {
	p, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err == nil {
		_ = unix.Madvise(p, unix.MADV_HUGEPAGE) // only for speed
	}
	return p, err
}

// Mapped is Map for a test, after which the memory is Forbidden. A test that has failed
// keeps it: a transfer may still be under way, and its crash would hide the failure.
func Mapped(t testing.TB, size int) []byte {
	p, err := Map(size)
	require.NoError(t, err)
	t.Cleanup(func() {
		if !t.Failed() {
			Forbid(t, p)
		}
	})
	return p
}

// Forbid frees mapped memory, and makes any touch of it a crash. After munmap,
// another mapping could take its place and hide that.
func Forbid(t testing.TB, p []byte) {
	require.NoError(t, unix.Mprotect(p, unix.PROT_NONE))
	require.NoError(t, unix.Madvise(p, unix.MADV_DONTNEED))
}

// ReadOnlyFile maps a file that has Fill's content for tag.
func ReadOnlyFile(t testing.TB, tag ucp.Tag, size int) []byte {
	path := filepath.Join(t.TempDir(), "mapped")
	require.NoError(t, os.WriteFile(path, Fill(tag, make([]byte, size)), 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	p, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(p)) })
	return p
}

// AcrossFreeOSMemory gives use new slices, until four have had the address of an
// earlier one whose pages Go has given back. The test must have RanApart.
func AcrossFreeOSMemory(t testing.TB, size int, use func(round ucp.Tag, p []byte)) {
	seen := make(map[uintptr]bool)
	for round, reused := ucp.Tag(0), 0; reused < 4; round++ {
		require.Less(t, int(round), 50, "Go never reused an address")
		p := make([]byte, size)
		at := uintptr(unsafe.Pointer(&p[0]))
		if seen[at] {
			reused++
		}
		seen[at] = true
		use(round, p)
		debug.FreeOSMemory()
	}
}
