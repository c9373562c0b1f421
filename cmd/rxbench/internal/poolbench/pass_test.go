package poolbench

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
)

// exchange runs a pass on which the two ends may disagree, as no real run can.
// It returns each end's error; the first to fail cancels the other.
func exchange(t *testing.T, drive, answer bench.Pass) (driveErr, answerErr error) {
	t.Helper()
	var ends [2]bench.Backend
	for i := range ends {
		e, err := Open(bench.Setup{Transport: bench.SHM, Mode: bench.Reserve}, true)
		require.NoError(t, err)
		t.Cleanup(func() { _ = e.Close() })
		ends[i] = e
	}
	require.NoError(t, ends[0].Connect(ends[1].Address()))
	require.NoError(t, ends[1].Connect(ends[0].Address()))

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	answered := make(chan error)
	go func() {
		_, err := ends[1].Answer(ctx, answer, new(atomic.Int64))
		if err != nil {
			cancel()
		}
		answered <- err
	}()
	if _, driveErr = ends[0].Drive(ctx, drive, bench.NewMeter(drive.Test, bench.Limit{Count: 10}, nil)); driveErr != nil {
		cancel()
	}
	return driveErr, <-answered
}

func TestWrongMessagesFailThePass(t *testing.T) {
	for _, test := range bench.Tests {
		plain := bench.Pass{Test: test, Size: 100, Window: 1}
		checked, longer := plain, plain
		checked.Validate = true
		longer.Size++

		t.Run(string(test)+"/bytes", func(t *testing.T) {
			_, err := exchange(t, plain, checked)
			assert.ErrorContains(t, err, "validation failed in message 0")
		})
		t.Run(string(test)+"/length", func(t *testing.T) {
			_, err := exchange(t, plain, longer)
			assert.ErrorContains(t, err, "has 100 bytes, not 101")
		})
		if test == bench.Latency {
			t.Run(string(test)+"/reply", func(t *testing.T) {
				err, _ := exchange(t, checked, plain)
				assert.ErrorContains(t, err, "validation failed in message 0")
			})
		}
	}
}
