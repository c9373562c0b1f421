package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

func newSharedMemoryWorker(t *testing.T) *Worker {
	_, err := ucx.Start()
	require.NoError(t, err)
	t.Setenv("UCX_MM_ERROR_HANDLING", "y")
	c, _, err := NewContext(Config{Settings: "TLS\x00sm\x00"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	w, err := c.NewWorker(WorkerConfig{})
	require.NoError(t, err)
	return w
}

// Any sender that is preempted inside a write keeps the worker from being armed for a moment.
func TestRareFailuresToArmAreNotAWedge(t *testing.T) {
	w := newSharedMemoryWorker(t)
	w.mu.Lock()
	defer w.mu.Unlock()
	start := wait.Now()
	for moment := range time.Duration(4) {
		w.checkWedge(start + moment*1100*time.Millisecond)
		w.mu.Unlock()
		w.wedge.starting.Wait()
		w.mu.Lock()
		w.settle()
	}
	require.NotNil(t, w.wedge.canary)
	require.Zero(t, w.wedge.verdicts)
}

func TestWedgeCheckDoesNotWaitForItsCanary(t *testing.T) {
	w := newSharedMemoryWorker(t)
	createMu.Lock() // as while another worker is being made
	defer createMu.Unlock()
	checked := make(chan struct{})
	go func() {
		defer close(checked)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.checkWedge(wait.Now())
		w.checkWedge(wait.Now() + 2*wedgeSuspicion)
	}()
	select {
	case <-checked:
	case <-time.After(time.Minute):
		t.Fatal("the check waits")
	}
}
