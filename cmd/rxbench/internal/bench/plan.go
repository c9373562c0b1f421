package bench

import (
	"math"
	"time"
)

const (
	runTime       = 2500 * time.Millisecond // shared by all sizes
	shortestPass  = 100 * time.Millisecond
	longestPass   = time.Second
	defaultWarmup = 10000 // as in ucx_perftest
	defaultWindow = 32    // as in ucx_perftest
	windowBytes   = 64 << 20
)

// Limit ends a pass after Count iterations, or, if Time is set, once Time is
// over and AtLeast iterations have run.
type Limit struct {
	Count   int64
	Time    time.Duration
	AtLeast int64
}

// Step is the work for one row of the report.
type Step struct {
	Pass            Pass
	Warmup, Measure Limit
}

// Plan is the work that the user asked for.
type Plan struct {
	Test       Test
	Sizes      []int
	Iterations int64 // 0: limit by time
	Warmup     int64 // negative: limit by time
	Window     int   // 0: choose by size
	Validate   bool
}

// Steps fills in what the plan leaves open. It limits passes by time, since no
// count suits both 8 B over shared memory and 64 MiB over TCP.
func (p Plan) Steps() []Step {
	steps := make([]Step, len(p.Sizes))
	for i, size := range p.Sizes {
		share := min(max(runTime/time.Duration(len(p.Sizes)), shortestPass), longestPass)
		s := Step{
			Pass:    Pass{Test: p.Test, Size: size, Window: p.window(size), Validate: p.Validate},
			Warmup:  Limit{Count: defaultWarmup, Time: share, AtLeast: 2},
			Measure: Limit{Count: math.MaxInt64, Time: share, AtLeast: 4},
		}
		if p.Warmup >= 0 {
			s.Warmup = Limit{Count: p.Warmup}
		}
		if p.Iterations > 0 {
			s.Measure = Limit{Count: p.Iterations}
		}
		steps[i] = s
	}
	return steps
}

func (p Plan) window(size int) int {
	switch {
	case p.Test == Latency:
		return 1
	case p.Window > 0:
		return p.Window
	}
	// A pass cannot end before its window drains.
	return min(max(windowBytes/max(size, 1), 2), defaultWindow)
}
