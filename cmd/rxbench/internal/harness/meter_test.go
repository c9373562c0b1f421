package harness

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func runOut(t *testing.T, m *Meter, each time.Duration) {
	t.Helper()
	deadline := time.Now().Add(10 * time.Second)
	m.epoch = time.Now()
	for m.Left(m.count) > 0 {
		require.True(t, time.Now().Before(deadline), "the meter never ends the pass")
		time.Sleep(each)
		m.Lap(1)
	}
}

func TestMeterEndsAPass(t *testing.T) {
	t.Run("at the count", func(t *testing.T) {
		m := NewMeter(Pass{Test: TagLat}, Limit{Count: 100}, nil).keepSamples()
		runOut(t, m, 0)
		assert.EqualValues(t, 100, m.count)
		assert.False(t, m.stopped)
	})
	t.Run("at the time", func(t *testing.T) {
		m := NewMeter(Pass{Test: TagLat}, Limit{Count: math.MaxInt64, Time: 20 * time.Millisecond}, nil).keepSamples()
		runOut(t, m, 0)
		assert.GreaterOrEqual(t, m.last, 20*time.Millisecond)
		assert.False(t, m.stopped)
	})
	t.Run("not before the minimum", func(t *testing.T) {
		m := NewMeter(Pass{Test: TagLat}, Limit{Count: math.MaxInt64, Time: time.Microsecond, AtLeast: 4}, nil).keepSamples()
		runOut(t, m, time.Millisecond)
		assert.EqualValues(t, 4, m.count)
	})
	t.Run("when stopped", func(t *testing.T) {
		stop := make(chan struct{})
		time.AfterFunc(10*time.Millisecond, func() { close(stop) })
		m := NewMeter(Pass{Test: TagLat}, Limit{Count: math.MaxInt64}, stop).keepSamples()
		runOut(t, m, 0)
		assert.True(t, m.stopped)
		assert.Equal(t, m.count, m.progress.Load())
	})
}

func TestLapAllocatesNothing(t *testing.T) {
	m := NewMeter(Pass{Test: TagLat}, Limit{Count: math.MaxInt64}, nil).keepSamples()
	m.epoch = time.Now()
	assert.Zero(t, testing.AllocsPerRun(1000, func() { m.Lap(1) }))
}

func TestPauseStopsTheClock(t *testing.T) {
	m := NewMeter(Pass{Test: Latency}, Limit{Count: 1}, nil)
	start := time.Now()
	m.epoch = start
	m.Pause(time.Millisecond)
	assert.GreaterOrEqual(t, m.epoch.Sub(start), time.Millisecond)
	assert.False(t, m.epoch.After(time.Now()))
}

// lapOf records n iterations that took d together, by moving the epoch back.
func lapOf(m *Meter, n int64, d time.Duration) {
	m.epoch = time.Now().Add(-m.last - d)
	m.Lap(n)
}

func TestLatencyIsHalfARoundTripOverTheWholeRun(t *testing.T) {
	m := NewMeter(Pass{Test: TagLat}, Limit{Count: 1000}, nil).keepSamples()
	lapOf(m, 1, 400*time.Second)
	lapOf(m, 4, 4*60*time.Second)
	lapOf(m, 15, 15*20*time.Second)
	lapOf(m, 980, 980*2*time.Second)
	warmup := tallies{leader: Tally{Lost: 1, Grown: 1, Allocs: 999}, peers: Tally{Lost: 2, Grown: 1}}
	r := newResult(Pass{Test: TagLat, Size: 1 << 20}, m, warmup, tallies{Tally{Allocs: 600}, Tally{Allocs: 400}})

	assert.InEpsilon(t, 1e6, r.Latency.P50, 0.01)
	assert.InEpsilon(t, 10e6, r.Latency.P99, 0.01)
	assert.InEpsilon(t, 30e6, r.Latency.P999, 0.01)
	assert.InEpsilon(t, 200e6, r.Latency.Max, 0.01)
	assert.InEpsilon(t, 1.45e6, r.Latency.Mean, 0.01)
	assert.InEpsilon(t, 1/1.45, r.Rate, 0.01)
	assert.InEpsilon(t, r.Rate, r.Bandwidth, 1e-9, "MB is 2^20")
	assert.InEpsilon(t, 0.5, r.Allocs, 1e-9)
	assert.EqualValues(t, 3, r.Lost)
	assert.EqualValues(t, 2, r.Grown)
}

func TestAStreamEarnsNothingForLostMessages(t *testing.T) {
	m := NewMeter(Pass{Test: TagBW}, Limit{Count: 100}, nil).keepSamples()
	lapOf(m, 100, 100*time.Second)
	r := newResult(Pass{Test: TagBW, Size: 8}, m, tallies{}, tallies{peers: Tally{Lost: 25}})
	assert.InEpsilon(t, 0.75, r.Rate, 0.01)
	assert.InEpsilon(t, 1e6, r.Latency.P50, 0.01)
}
