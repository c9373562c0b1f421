// Package compare runs contenders in interleaved rounds, and judges their
// ratios against the project's targets.
package compare

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/perftest"
)

// Plan is what to measure.
type Plan struct {
	Rows     []Row
	Rounds   int
	PassTime time.Duration
	CPUs     []int
	UCX      string
	// PlayerArgs make this program call contest.Play.
	PlayerArgs []string
}

// Results is all that a run found.
type Results struct {
	UCX      string    `json:"ucx_version"`
	Go       string    `json:"go_version"`
	CPUs     []int     `json:"cpus"`
	Rounds   int       `json:"rounds"`
	Seconds  float64   `json:"pass_seconds"`
	Notes    []string  `json:"notes,omitempty"`
	Outcomes []Outcome `json:"checks,omitempty"`
	Figures  []Figure  `json:"figures,omitempty"`
}

// Figure is an entry with its sample from each round.
type Figure struct {
	contest.Entry
	Samples []contest.Sample `json:"samples"`
}

// Median is the median over the rounds of one field.
func (f Figure) Median(field func(contest.Sample) float64) float64 {
	values := make([]float64, len(f.Samples))
	for i, s := range f.Samples {
		values[i] = field(s)
	}
	return spreadOf(values).Median
}

// Samples is nil for an entry that was not measured.
func (r Results) Samples(e contest.Entry) []contest.Sample {
	if i := slices.IndexFunc(r.Figures, func(f Figure) bool { return f.Entry == e }); i >= 0 {
		return r.Figures[i].Samples
	}
	return nil
}

// Run measures the plan. With an error it still returns the finished heats.
func Run(ctx context.Context, p Plan, progress func(done, total int, next contest.Work)) (Results, error) {
	r := Results{UCX: p.UCX, Go: runtime.Version(), CPUs: p.CPUs, Rounds: p.Rounds, Seconds: p.PassTime.Seconds()}
	entries := p.entries()
	var (
		stock perftest.Program
		err   error
	)
	if slices.ContainsFunc(entries, isPerftest) {
		if stock, err = perftest.Find(ctx, p.UCX); err != nil {
			r.Notes = append(r.Notes, "ucx_perftest is left out: "+err.Error())
			entries, err = slices.DeleteFunc(entries, isPerftest), nil
		}
	}
	heats := heatsOf(entries)
	for i := 0; i < len(heats) && err == nil; i++ {
		progress(i, len(heats), heats[i][0].Work)
		if err = p.runHeat(ctx, heats[i], stock); err == nil {
			r.Figures = append(r.Figures, heats[i]...)
		}
	}
	for _, row := range p.Rows {
		for _, c := range row.Checks {
			o := Outcome{Row: row.Name, Check: c}
			o.Value, o.Verdict = c.evaluate(r.Samples(c.Entry), r.Samples(c.Base))
			r.Outcomes = append(r.Outcomes, o)
		}
	}
	return r, err
}

func isPerftest(e contest.Entry) bool { return e.Contender == contest.Perftest }

// entries lists each once, however many rows need it.
func (p Plan) entries() (entries []contest.Entry) {
	for _, row := range p.Rows {
		var needed []contest.Entry
		for _, c := range row.Checks {
			needed = append(needed, c.Entry, c.Base)
		}
		for _, e := range append(needed, row.Also...) {
			if e.Contender != "" && !slices.Contains(entries, e) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// heatsOf groups entries by their work.
func heatsOf(entries []contest.Entry) (heats [][]Figure) {
	for _, e := range entries {
		i := slices.IndexFunc(heats, func(heat []Figure) bool { return heat[0].Work == e.Work })
		if i < 0 {
			i, heats = len(heats), append(heats, nil)
		}
		heats[i] = append(heats[i], Figure{Entry: e})
	}
	return heats
}

// runHeat gives every entry a pass in each round, in one crew of processes.
func (p Plan) runHeat(ctx context.Context, heat []Figure, stock perftest.Program) (err error) {
	crew := contest.Crew{Args: p.PlayerArgs, CPUs: p.CPUs}
	defer func() { err = cmp.Or(err, crew.Close()) }()
	for round := range p.Rounds {
		for i := range heat {
			if round%2 == 1 { // so that nobody always runs before its rival
				i = len(heat) - 1 - i
			}
			f := &heat[i]
			var s contest.Sample
			if isPerftest(f.Entry) {
				s, err = stock.Pass(ctx, f.Work, p.PassTime, p.CPUs)
			} else {
				s, err = crew.Pass(ctx, f.Entry, p.PassTime)
			}
			if err != nil {
				return fmt.Errorf("%s, %s: %w", f.Work, f.Label(), err)
			}
			f.Samples = append(f.Samples, s)
		}
	}
	return nil
}
