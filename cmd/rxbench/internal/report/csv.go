package report

import (
	"fmt"
	"io"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
)

const csvHeader = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr"

type csv struct{ w io.Writer }

// NewCSV returns the format of ucx_perftest -f -v, with one row for each size.
func NewCSV(w io.Writer) Writer { return csv{w} }

func (c csv) Start(bench.Run) error {
	_, err := fmt.Fprintln(c.w, csvHeader)
	return err
}

// Result gives the averages twice: a final row's interval is the whole run.
func (c csv) Result(r bench.Result) error {
	_, err := fmt.Fprintf(c.w, "%d,%.3f,%.3f,%.3f,%.2f,%.2f,%.0f,%.0f\n", r.Iterations,
		r.Latency.P50, r.Latency.Mean, r.Latency.Mean, r.Bandwidth, r.Bandwidth, r.Rate, r.Rate)
	return err
}

func (csv) End(Status, error) error { return nil }
