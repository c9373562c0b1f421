package compare

import (
	"fmt"
	"slices"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// Metric is what a check computes for each round.
type Metric string

// The metrics.
const (
	TimeRatio   Metric = "time_ratio" // time for each message, over the base's
	RateRatio   Metric = "rate_ratio" // messages a second, over the base's
	Allocations Metric = "allocs_per_message"
	// ServerCPURatio is the CPU time of the process that answers round trips, over the base's.
	ServerCPURatio Metric = "server_cpu_ratio"
	// ResidentGrowth is in MiB, for both processes together.
	ResidentGrowth Metric = "resident_growth_mib"
)

func (m Metric) isRatio() bool { return m == TimeRatio || m == RateRatio || m == ServerCPURatio }

// Relation is how a median must stand to its limit.
type Relation string

// The relations.
const (
	AtMost  Relation = "<="
	AtLeast Relation = ">="
	Below   Relation = "<"
)

// Target is a limit on a median. The zero Target is none.
type Target struct {
	Relation Relation `json:"relation"`
	Limit    float64  `json:"limit"`
}

func (t Target) String() string {
	if t.Relation == "" {
		return ""
	}
	return fmt.Sprintf("%s %g", t.Relation, t.Limit)
}

// Verdict is a check's outcome. It is empty without a target.
type Verdict string

// The verdicts.
const (
	Met        Verdict = "met"
	Missed     Verdict = "missed"
	Unmeasured Verdict = "unmeasured"
)

func (t Target) judge(v float64) Verdict {
	switch {
	case t.Relation == "":
		return ""
	case t.Relation == AtMost && v <= t.Limit, t.Relation == AtLeast && v >= t.Limit, t.Relation == Below && v < t.Limit:
		return Met
	}
	return Missed
}

// Check is a row at one piece of work, with its outcome.
type Check struct {
	Row     string        `json:"row"`
	Metric  Metric        `json:"metric"`
	Entry   harness.Entry `json:"entry"`
	Base    harness.Entry `json:"base,omitzero"`
	Target  Target        `json:"target,omitzero"`
	Value   Spread        `json:"value,omitzero"`
	Verdict Verdict       `json:"verdict,omitempty"`
}

func checksOf(rows []Row) (checks []Check) {
	for _, row := range rows {
		for _, w := range row.Works {
			c := Check{Row: row.Name, Metric: row.Metric, Entry: row.Of, Base: row.Against, Target: row.Target}
			c.Entry.Work = w
			if c.Base != nobody {
				c.Base.Work = w
			}
			checks = append(checks, c)
		}
	}
	return checks
}

// Spread is the median and the quartiles of the rounds.
type Spread struct {
	Median float64 `json:"median"`
	Low    float64 `json:"q1"`
	High   float64 `json:"q3"`
}

func spreadOf(values []float64) Spread {
	slices.Sort(values)
	at := func(q float64) float64 {
		place := q * float64(len(values)-1)
		i := int(place)
		return values[i] + (place-float64(i))*(values[min(i+1, len(values)-1)]-values[i])
	}
	return Spread{Median: at(0.5), Low: at(0.25), High: at(0.75)}
}

// evaluate divides within each round, so that the machine's drift cancels.
func (c Check) evaluate(own, base []harness.Sample) (Spread, Verdict) {
	if len(own) == 0 || c.Metric.isRatio() && len(base) != len(own) {
		return Spread{}, Unmeasured
	}
	values := make([]float64, len(own))
	for i, s := range own {
		switch c.Metric {
		case TimeRatio:
			values[i] = s.Nanos / base[i].Nanos
		case RateRatio:
			values[i] = base[i].Nanos / s.Nanos
		case ServerCPURatio:
			values[i] = s.PeerCPU / base[i].PeerCPU
		case Allocations:
			values[i] = s.Allocs
		case ResidentGrowth:
			values[i] = float64(s.Growth) / (1 << 20)
		}
	}
	spread := spreadOf(values)
	return spread, c.Target.judge(spread.Median)
}
