// Package compare runs contenders in interleaved rounds, and judges their
// ratios against the project's targets.
package compare

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contender"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// Plan is what to measure.
type Plan struct {
	Checks   []Check
	Rounds   int
	PassTime time.Duration
	CPUs     []int // the leader's, and then those that its peers share
}

// Results is all that a run found.
type Results struct {
	UCX     string   `json:"ucx_version"`
	Go      string   `json:"go_version"`
	CPUs    []int    `json:"cpus"`
	Rounds  int      `json:"rounds"`
	Seconds float64  `json:"pass_seconds"`
	Notes   []string `json:"notes,omitempty"`
	Checks  []Check  `json:"checks,omitempty"`
	Figures []Figure `json:"figures,omitempty"`
}

// Figure is an entry with its sample from each round.
type Figure struct {
	harness.Entry
	Samples []harness.Sample `json:"samples"`
}

// Median is the median over the rounds of one field.
func (f Figure) Median(field func(harness.Sample) float64) float64 {
	values := make([]float64, len(f.Samples))
	for i, s := range f.Samples {
		values[i] = field(s)
	}
	return spreadOf(values).Median
}

// On keeps only the samples that had such cores.
func (f Figure) On(cores harness.Cores) Figure {
	f.Samples = slices.DeleteFunc(slices.Clone(f.Samples), func(s harness.Sample) bool { return s.Cores != cores })
	return f
}

// Samples is nil for an entry that was not measured.
func (r Results) Samples(e harness.Entry) []harness.Sample {
	if i := slices.IndexFunc(r.Figures, func(f Figure) bool { return f.Entry == e }); i >= 0 {
		return r.Figures[i].Samples
	}
	return nil
}

// Run measures the plan. With an error it still returns the finished heats.
func Run(ctx context.Context, p Plan, progress func(string)) (r Results, err error) {
	r = Results{UCX: ucp.Version(), Go: runtime.Version(), CPUs: p.CPUs, Rounds: p.Rounds, Seconds: p.PassTime.Seconds()}
	var entries []harness.Entry
	for _, c := range p.Checks {
		entries = append(entries, c.Entry, c.Base)
	}
	var stock Perftest
	if slices.ContainsFunc(entries, isPerftest) {
		var missing error
		if stock, missing = FindPerftest(ctx, r.UCX); missing != nil {
			r.Notes = append(r.Notes, "ucx_perftest is left out: "+missing.Error())
			entries = slices.DeleteFunc(entries, isPerftest)
		}
	}
	heats := heatsOf(entries)
	for i, heat := range heats {
		progress(fmt.Sprintf("%d/%d %s", i+1, len(heats), heat[0].Work))
		if err = p.runHeat(ctx, heat, stock); err != nil {
			break
		}
		r.Figures = append(r.Figures, heat...)
	}
	markCores(r.Figures)
	for _, c := range p.Checks {
		if c.Metric != "" {
			c.evaluate(r.Samples(c.Entry), r.Samples(c.Base))
			r.Checks = append(r.Checks, c)
		}
	}
	return r, err
}

func isPerftest(e harness.Entry) bool { return e.Contender == harness.Perftest }

// heatsOf groups entries by their work. Each comes once, however many rows need it.
func heatsOf(entries []harness.Entry) (heats [][]Figure) {
	for n, e := range entries {
		if e.Contender == "" || slices.Contains(entries[:n], e) {
			continue
		}
		i := slices.IndexFunc(heats, func(heat []Figure) bool { return heat[0].Work == e.Work })
		if i < 0 {
			i, heats = len(heats), append(heats, nil)
		}
		heats[i] = append(heats[i], Figure{Entry: e})
	}
	return heats
}

// runHeat gives every entry a pass in each round, in one crew of processes.
func (p Plan) runHeat(ctx context.Context, heat []Figure, stock Perftest) (err error) {
	peers := make([][]int, heat[0].Peers())
	for seat := range peers {
		peers[seat] = harness.DealCPU(p.CPUs[1:], seat)
	}
	crew, err := harness.Spawn(contender.Open, p.CPUs[:1], peers...)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, crew.Close()) }()
	for round := range p.Rounds {
		for i := range heat {
			if round%2 == 1 { // so that nobody always runs before its rival
				i = len(heat) - 1 - i
			}
			f := &heat[i]
			var s harness.Sample
			if isPerftest(f.Entry) {
				s, err = stock.sample(ctx, f.Work, p.PassTime, p.CPUs)
			} else {
				s, err = crew.Sample(ctx, f.Entry, p.PassTime)
			}
			if err != nil {
				return fmt.Errorf("%s, %s: %w", f.Work, f.Label(), err)
			}
			if f.Transport == harness.SHM {
				s.Handoff = handoff(p.CPUs[0], p.CPUs[1])
			}
			f.Samples = append(f.Samples, s)
		}
	}
	return nil
}

// markCores tells near from far, if the run had both. It goes by the run's own
// quickest handoff, since no time in nanoseconds would suit every machine.
func markCores(figures []Figure) {
	const farFactor = 3 // near cores vary by a factor of two among themselves
	var known []*harness.Sample
	least, most := math.Inf(1), 0.0
	for _, f := range figures {
		for i, s := range f.Samples {
			if s.Handoff > 0 {
				known = append(known, &f.Samples[i])
				least, most = min(least, s.Handoff), max(most, s.Handoff)
			}
		}
	}
	for _, s := range known {
		if s.Handoff >= farFactor*least {
			s.Cores = harness.Far
		} else if most >= farFactor*least {
			s.Cores = harness.Near
		}
	}
}
