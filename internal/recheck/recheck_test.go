package recheck_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/recheck"
)

type owner struct{ ran chan struct{} }

func (o *owner) check() { o.ran <- struct{}{} }

func TestATimerRunsOnceForEachSchedule(t *testing.T) {
	var timer recheck.Timer[owner]
	timer.Stop()
	o := &owner{make(chan struct{})}
	for range 3 {
		require.False(t, timer.Scheduled())
		timer.Schedule(time.Millisecond, (*owner).check, o)
		select {
		case <-o.ran:
		case <-time.After(time.Minute):
			require.Fail(t, "the check has not run")
		}
		require.True(t, timer.Scheduled())
		timer.Done()
	}
}

func TestOnlyTheFirstScheduleAllocates(t *testing.T) {
	var timer recheck.Timer[owner]
	defer timer.Stop()
	o := new(owner)
	require.Zero(t, testing.AllocsPerRun(100, func() { timer.Schedule(time.Hour, (*owner).check, o) }))
}
