package harness

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLapAllocatesNothing(t *testing.T) {
	m := NewMeter(Pass{Test: TagLat}).keepSamples()
	m.epoch = time.Now()
	assert.Zero(t, testing.AllocsPerRun(1000, func() { m.Lap(1) }))
}

func TestPauseStopsTheClock(t *testing.T) {
	m := NewMeter(Pass{Test: Latency})
	start := time.Now()
	m.epoch = start
	m.Pause(time.Millisecond)
	assert.GreaterOrEqual(t, m.epoch.Sub(start), time.Millisecond)
	assert.False(t, m.epoch.After(time.Now()))
}

func TestTheClockStandsStillBetweenPasses(t *testing.T) {
	m := NewMeter(Pass{Test: Latency})
	m.last, m.epoch = time.Hour, time.Now().Add(-5*time.Hour)
	require.NoError(t, m.Time(func() error { return nil }, func() error { return nil }))
	assert.InDelta(t, 1, m.last.Hours(), 0.5)
}

// lapOf records n iterations that took d together, by moving the epoch back.
func lapOf(m *Meter, n int64, d time.Duration) {
	m.epoch = time.Now().Add(-m.last - d)
	m.Lap(n)
}

func TestLatencyIsHalfARoundTripOverTheWholeRun(t *testing.T) {
	m := NewMeter(Pass{Test: TagLat}).keepSamples()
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
	m := NewMeter(Pass{Test: TagBW}).keepSamples()
	lapOf(m, 100, 100*time.Second)
	r := newResult(Pass{Test: TagBW, Size: 8}, m, tallies{}, tallies{peers: Tally{Lost: 25}})
	assert.InEpsilon(t, 0.75, r.Rate, 0.01)
	assert.InEpsilon(t, 1e6, r.Latency.P50, 0.01)
}
