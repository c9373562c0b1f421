package ucp_test

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/ucp"
)

func init() { roles["heap watcher"] = watchTheEndOfTheHeap }

// watchTheEndOfTheHeap moves the kernel's end of the heap away from libc's, so that
// it shows if anything but malloc copies the one to the other.
func watchTheEndOfTheHeap() error {
	end := tp.HeapEnd()
	moved := end + uintptr(os.Getpagesize())
	if got, _, _ := unix.RawSyscall(unix.SYS_BRK, moved, 0, 0); got != moved {
		return errors.New("the heap cannot grow")
	}
	c, err := ucp.NewContext(ucp.Config{})
	if err != nil {
		return err
	}
	if tp.HeapEnd() != end {
		err = errors.New("libc's end of the heap was set behind malloc's back")
	}
	return errors.Join(err, c.Close())
}

func TestContextLeavesTheEndOfTheHeapToMalloc(t *testing.T) {
	t.Parallel()
	tp.NeedsFix(t, ucxfix.Heap)
	// UCX gets its default hooks, and malloc so much room that it never moves the end itself.
	env := []string{"env", "-u", "UCX_MEM_MMAP_HOOK_MODE", "MALLOC_TOP_PAD_=268435456"}
	out, err := tp.Command(t, "heap watcher", env...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}
