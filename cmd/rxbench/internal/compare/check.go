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
	TimeRatio Metric = "time_ratio" // time for each message, over the base's
	RateRatio Metric = "rate_ratio" // messages a second, over the base's
	// ServerCPURatio is the CPU time of the process that answers round trips, over the base's.
	ServerCPURatio Metric = "server_cpu_ratio"
)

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

// Check is a row at one piece of work, with its outcome. Without a Metric, its entry is measured only for its figures.
type Check struct {
	Row    string        `json:"row"`
	Metric Metric        `json:"metric"`
	Entry  harness.Entry `json:"entry"`
	Base   harness.Entry `json:"base,omitzero"`
	Target Target        `json:"target,omitzero"`
	Value  Spread        `json:"value,omitzero"`
	// Near and Far are the rounds in which both passes had such cores, if the run had both kinds.
	Near    Spread  `json:"near,omitzero"`
	Far     Spread  `json:"far,omitzero"`
	Verdict Verdict `json:"verdict,omitempty"`
}

// Spread is the median and the quartiles of the rounds.
type Spread struct {
	Median float64 `json:"median"`
	Low    float64 `json:"q1"`
	High   float64 `json:"q3"`
}

func spreadOf(values []float64) Spread {
	if len(values) == 0 {
		return Spread{}
	}
	slices.Sort(values)
	at := func(q float64) float64 {
		place := q * float64(len(values)-1)
		i := int(place)
		return values[i] + (place-float64(i))*(values[min(i+1, len(values)-1)]-values[i])
	}
	return Spread{Median: at(0.5), Low: at(0.25), High: at(0.75)}
}

// evaluate divides within each round, so that the machine's drift cancels.
func (c *Check) evaluate(own, base []harness.Sample) {
	if len(own) == 0 || len(base) != len(own) {
		c.Verdict = Unmeasured
		return
	}
	var all []float64
	byCores := map[harness.Cores][]float64{}
	for i, s := range own {
		ratio := s.Nanos / base[i].Nanos
		switch c.Metric {
		case RateRatio:
			ratio = 1 / ratio
		case ServerCPURatio:
			ratio = s.PeerCPU / base[i].PeerCPU
		}
		all = append(all, ratio)
		if s.Cores == base[i].Cores {
			byCores[s.Cores] = append(byCores[s.Cores], ratio)
		}
	}
	c.Value, c.Near, c.Far = spreadOf(all), spreadOf(byCores[harness.Near]), spreadOf(byCores[harness.Far])
	c.Verdict = c.Target.judge(c.Value.Median)
}
