package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
)

// The widths are fixed, so that each row can appear as soon as it is known.
const tableRow = "%9s %11s %9s %9s %9s %9s %11s %9s %10s %5s %5s%s\n"

type table struct{ w io.Writer }

// NewTable returns the format for people.
func NewTable(w io.Writer) Writer { return table{w} }

func (t table) Start(r bench.Run) error {
	heading := fmt.Sprintf("%s over %s, UCX %s, mode %s", r.Test, strings.Join(r.Transports, "+"), r.UCX, r.Mode)
	if r.PeerUCX != r.UCX || !slices.Equal(r.PeerTransports, r.Transports) {
		heading += fmt.Sprintf(" (peer: %q, UCX %q)", strings.Join(r.PeerTransports, "+"), r.PeerUCX)
	}
	if r.Validate {
		heading += ", every byte checked"
	}
	times := "half a round trip"
	if r.Test == bench.Bandwidth {
		times = "the interval between sends"
	}
	_, err := fmt.Fprintf(t.w, "%s\ntimes are %s; MB is 2^20 bytes\n\n"+tableRow, heading, times,
		"size", "iterations", "p50 us", "p99 us", "p99.9 us", "max us", "msg/s", "MB/s", "allocs/msg", "lost", "grown", "")
	return err
}

func (t table) Result(r bench.Result) error {
	note := ""
	if r.Partial {
		note = "  (partial)"
	}
	_, err := fmt.Fprintf(t.w, tableRow,
		AppendSize(nil, r.Size), humanize.Comma(r.Iterations),
		Figure(r.Latency.P50), Figure(r.Latency.P99), Figure(r.Latency.P999), Figure(r.Latency.Max),
		humanize.Comma(int64(math.Round(r.Rate))), Figure(r.Bandwidth), fmt.Sprintf("%.2f", r.Allocs),
		humanize.Comma(r.Lost), humanize.Comma(r.Grown), note)
	return err
}

func (table) End(Status, error) error { return nil }

// Figure drops decimals as numbers grow.
func Figure(v float64) string {
	switch {
	case v < 10:
		return fmt.Sprintf("%.3f", v)
	case v < 1000:
		return fmt.Sprintf("%.1f", v)
	}
	return humanize.Comma(int64(math.Round(v)))
}
