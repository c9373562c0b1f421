package carrier_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/pages"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
)

// A second Release does this. It takes the race detector to see a write.
func TestBlocksMutexMayBeReadWhileItIsReused(t *testing.T) {
	blocks := carrier.Blocks{Mutex: new(wait.Mutex), Pool: pages.Kernel.NewPool(0)}
	defer blocks.Pool.Close()
	old, err := blocks.New(1)
	require.NoError(t, err)
	old.Drop()
	found := make(chan *wait.Mutex)
	go func() { found <- old.Mutex }()
	reused, err := blocks.New(1)
	require.NoError(t, err)
	defer reused.Drop()
	require.Same(t, blocks.Mutex, <-found)
	require.Same(t, old, reused)
}
