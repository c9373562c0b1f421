package compare

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

func samples(nanos ...float64) (s []harness.Sample) {
	for _, n := range nanos {
		s = append(s, harness.Sample{Nanos: n, LeaderCPU: 1, PeerCPU: n * n})
	}
	return s
}

func TestEvaluate(t *testing.T) {
	// The ratios are 1, 4 and 2; the ratio of the medians would be 4.
	own, base := samples(1, 8, 20), samples(1, 2, 10)
	times, rates := Spread{2, 1.5, 3}, Spread{0.5, 0.375, 0.75}
	for _, c := range []struct {
		metric  Metric
		target  Target
		base    []harness.Sample
		spread  Spread
		verdict Verdict
	}{
		{TimeRatio, Target{AtMost, 2}, base, times, Met},
		{TimeRatio, Target{AtMost, 1.9}, base, times, Missed},
		{TimeRatio, Target{Below, 2}, base, times, Missed},
		{TimeRatio, Target{}, base, times, ""},
		{TimeRatio, Target{AtMost, 2}, nil, Spread{}, Unmeasured},
		{RateRatio, Target{AtLeast, 0.5}, base, rates, Met},
		{RateRatio, Target{AtLeast, 0.6}, base, rates, Missed},
		{ServerCPURatio, Target{AtMost, 3}, base, Spread{4, 2.5, 10}, Missed},
		{ServerCPURatio, Target{AtMost, 3}, nil, Spread{}, Unmeasured},
	} {
		check := Check{Metric: c.metric, Target: c.target}
		check.evaluate(own, c.base)
		assert.Equal(t, c.spread, check.Value, "%v", c)
		assert.Equal(t, c.verdict, check.Verdict, "%v", c)
	}
}

func TestRatiosStayWithinAHeat(t *testing.T) {
	for _, c := range Targets() {
		if c.Metric != "" {
			assert.True(t, c.Entry.Work == c.Base.Work && c.Entry != c.Base, "%v", c)
		}
	}
}

func TestOnlyTheSweepsEntriesArePlotted(t *testing.T) {
	for _, c := range Targets() {
		if c.Row == "sweep" {
			assert.True(t, Usual(c.Entry), "%v", c)
		}
	}
	e := netConn
	e.Gap = time.Millisecond
	assert.False(t, Usual(e))
	assert.False(t, Usual(batch))
}

func TestNearAndFarRoundsAreKeptApart(t *testing.T) {
	figure := func(nanos []float64, handoffs ...float64) Figure {
		f := Figure{Samples: samples(nanos...)}
		for i, h := range handoffs {
			f.Samples[i].Handoff = h
		}
		return f
	}
	// The cores change between the two passes of the third round, and are unknown in the fourth.
	own, base := figure([]float64{2, 9, 50, 70}, 30, 160, 60, 0), figure([]float64{1, 3, 1, 1}, 55, 150, 170, 0)
	markCores([]Figure{own, base})
	check := Check{Metric: TimeRatio}
	check.evaluate(own.Samples, base.Samples)
	assert.Equal(t, Spread{2, 2, 2}, check.Near)
	assert.Equal(t, Spread{3, 3, 3}, check.Far)
	assert.Len(t, own.On(harness.Near).Samples, 2)

	oneKind := figure([]float64{1, 1, 1}, 30, 60, 0)
	markCores([]Figure{oneKind})
	assert.Len(t, oneKind.On("").Samples, 3)
}

// A busy machine may never run both threads at once within one call.
func TestHandoffIsMeasured(t *testing.T) {
	cpus, err := harness.AllowedCPUs()
	require.NoError(t, err)
	if len(cpus) < 2 || runtime.GOMAXPROCS(0) < 2 {
		t.Skip("it needs two CPUs")
	}
	require.NoError(t, harness.Pin(cpus[:1]))
	defer func() { require.NoError(t, harness.Pin(cpus)) }()
	tp.Eventually(t, tp.Patience, "a cache line has gone to and fro", func() bool { return handoff(cpus[0], cpus[1]) > 0 })
}
