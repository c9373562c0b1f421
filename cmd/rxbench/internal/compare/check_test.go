package compare

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

func samples(nanos ...float64) (s []harness.Sample) {
	for _, n := range nanos {
		s = append(s, harness.Sample{Nanos: n, Allocs: n, LeaderCPU: 1, PeerCPU: n * n, Growth: int64(n) << 21})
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
		{Allocations, Target{Below, 9}, nil, Spread{8, 4.5, 14}, Met},
		{ResidentGrowth, Target{Below, 16}, nil, Spread{16, 9, 28}, Missed},
	} {
		spread, verdict := Check{Metric: c.metric, Target: c.target}.evaluate(own, c.base)
		assert.Equal(t, c.spread, spread, "%v", c)
		assert.Equal(t, c.verdict, verdict, "%v", c)
	}
}

func TestRatiosStayWithinAHeat(t *testing.T) {
	for _, c := range checksOf(Targets("1.13.1")) {
		if c.Metric.isRatio() {
			assert.True(t, c.Entry.Work == c.Base.Work && c.Entry != c.Base, "%v", c)
		}
	}
}

func TestPacedEntriesStayOutOfThePlots(t *testing.T) {
	e := link
	assert.True(t, Usual(e))
	e.Gap = time.Millisecond
	assert.False(t, Usual(e))
}

func TestPerftestLimit(t *testing.T) {
	for version, want := range map[string]float64{"1.13.1": 1, "1.22.0": 0.6, "2.0.0": 0.6} {
		assert.Equal(t, want, perftestLimit(version), version)
	}
}
