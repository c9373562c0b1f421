package engine

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func bytesReadByThread(t *testing.T) (n int) {
	text, err := os.ReadFile("/proc/thread-self/io")
	require.NoError(t, err)
	_, err = fmt.Sscanf(string(text), "rchar: %d", &n)
	require.NoError(t, err)
	return n
}

// Its caller may hold a worker's lock, and the count reads all of /proc/self/maps.
func TestNewBufferCountsNoMappingsOnItsCallersThread(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	pool := Memory.NewPool(0)
	defer pool.Close()
	time.Sleep(1100 * time.Millisecond) // so that any earlier count is stale
	before := bytesReadByThread(t)
	for _, size := range []int{1, 100 << 10, 8 << 20} {
		mem, err := pool.Get(size)
		require.NoError(t, err)
		pool.Put(mem)
	}
	_, err := pool.Get(1 << 60)
	require.ErrorContains(t, err, "cannot allocate memory")
	require.Less(t, bytesReadByThread(t)-before, 500, "which is the file that tells this")
}
