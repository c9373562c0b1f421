package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

const (
	// The widths are fixed, so that each row can appear as soon as it is known.
	pairRow = "%9s %11s %9s %9s %9s %9s %11s %9s %10s %5s %5s%s\n"
	// csvHeader is that of ucx_perftest -f -v.
	csvHeader = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n"
)

// Pair is the report of two processes, and their harness.Observer.
type Pair struct {
	Head
	Run     *harness.Conditions `json:"run,omitempty"`
	Results []harness.Result    `json:"results"`
	Output  `json:"-"`
}

// NewPair returns a report that prints each row as it comes.
func NewPair(out Output) *Pair { return &Pair{Results: []harness.Result{}, Output: out} }

// Start prints the heading.
func (p *Pair) Start(c harness.Conditions) error {
	p.Run = &c
	heading := fmt.Sprintf("%s over %s, UCX %s", c.Test, strings.Join(c.Transports, "+"), c.UCX)
	if slices.Contains(harness.Modes, c.Mode) {
		heading += ", mode " + string(c.Mode)
	}
	if c.PeerUCX != c.UCX || !slices.Equal(c.PeerTransports, c.Transports) {
		heading += fmt.Sprintf(" (peer: %q, UCX %q)", strings.Join(c.PeerTransports, "+"), c.PeerUCX)
	}
	table := fmt.Sprintf("%s%s\ntimes are %s; MB is 2^20 bytes\n\n"+pairRow, heading, checkedNote(c.Validate), timesOf(c.Test),
		"size", "iterations", "p50 us", "p99 us", "p99.9 us", "max us", "msg/s", "MB/s", "allocs/msg", "lost", "grown", "")
	return cmp.Or(p.printIn(Table, table), p.printIn(CSV, csvHeader))
}

func timesOf(t harness.Test) string {
	switch {
	case t.PingPong():
		return "half a round trip"
	case t == harness.PutBW:
		return "the interval between puts"
	case t == harness.Get:
		return "the interval between gets"
	}
	return "the interval between sends"
}

// Result prints a row. The CSV has the averages twice: a final row's interval is the whole run.
func (p *Pair) Result(r harness.Result) error {
	p.Results = append(p.Results, r)
	note := ""
	if r.Partial {
		note = "  (partial)"
	}
	table := fmt.Sprintf(pairRow, harness.SizeText(r.Size), humanize.Comma(r.Iterations),
		figure(r.Latency.P50), figure(r.Latency.P99), figure(r.Latency.P999), figure(r.Latency.Max),
		humanize.Comma(int64(math.Round(r.Rate))), figure(r.Bandwidth), fmt.Sprintf("%.2f", r.Allocs),
		humanize.Comma(r.Lost), humanize.Comma(r.Grown), note)
	csv := fmt.Sprintf("%d,%.3f,%.3f,%.3f,%.2f,%.2f,%.0f,%.0f\n", r.Iterations,
		r.Latency.P50, r.Latency.Mean, r.Latency.Mean, r.Bandwidth, r.Bandwidth, r.Rate, r.Rate)
	return cmp.Or(p.printIn(Table, table), p.printIn(CSV, csv))
}

// JSON implements Report.
func (p *Pair) JSON() ([]byte, error) { return encode(p, "  ") }
