package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// Comparison is the report of rxbench compare.
type Comparison struct {
	Head
	compare.Results
}

// JSON implements Report.
func (c *Comparison) JSON() ([]byte, error) { return encode(c, "") }

// Print prints the formats other than JSON.
func (c *Comparison) Print(out Output) error {
	return errors.Join(out.printIn(Table, string(comparisonTable(c.Results))), out.printIn(Benchstat, string(benchstat(c.Results))))
}

// Save writes every format and the plots into dir.
func (c *Comparison) Save(dir string) error {
	document, err := c.JSON()
	files := map[string][]byte{"compare.txt": comparisonTable(c.Results), "compare.json": document, "compare.bench": benchstat(c.Results)}
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o666))
	}
	return errors.Join(err, savePlots(c.Results, dir))
}

// benchstat has a line in Go's benchmark format for each pass.
func benchstat(r compare.Results) []byte {
	text := fmt.Appendf(nil, "ucx: %s\n", r.UCX)
	for _, f := range r.Figures {
		for _, s := range f.Samples {
			text = fmt.Appendf(text, "BenchmarkCompare/work=%s/size=%s/by=%s %d %.2f ns/op %.2f MiB/s",
				strings.ReplaceAll(f.Kind(), " ", ","), harness.SizeWord(f.Size), f.Label(), s.Messages, s.Nanos, s.MiBPerSecond)
			if f.Contender != harness.Perftest {
				text = fmt.Appendf(text, " %.4f allocs/op", s.Allocs)
			}
			text = append(text, '\n')
		}
	}
	return text
}

func micros(s harness.Sample) float64    { return s.Nanos / 1e3 }
func bandwidth(s harness.Sample) float64 { return s.MiBPerSecond }

// digits writes three significant digits or more, with no exponent.
func digits(v float64) string {
	if v == 0 {
		return "0"
	}
	return strconv.FormatFloat(v, 'f', max(2-int(math.Floor(math.Log10(v))), 0), 64)
}

func comparisonTable(r compare.Results) []byte {
	var text bytes.Buffer
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "UCX %s, %s, CPUs %v: medians of %d rounds of %g s\n", r.UCX, r.Go, r.CPUs, r.Rounds, r.Seconds)
	for _, note := range r.Notes {
		fmt.Fprintln(w, note)
	}
	if len(r.Checks) > 0 {
		writeChecks(w, r)
	}
	writeFigures(w, r.Figures)
	_ = w.Flush() // into memory
	return text.Bytes()
}

var metricNames = map[compare.Metric]string{compare.TimeRatio: "time", compare.RateRatio: "rate", compare.ServerCPURatio: "server CPU"}

func writeChecks(w io.Writer, r compare.Results) {
	ratio := func(s compare.Spread) string {
		if s.Median == 0 {
			return "-"
		}
		return fmt.Sprintf("%.2f (%.2f-%.2f)", s.Median, s.Low, s.High)
	}
	fmt.Fprintln(w, "\nrow\twork\tof\tagainst\tratio of\tmedian (quartiles)\tnear\tfar\ttarget\tverdict")
	for _, o := range r.Checks {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", o.Row, o.Entry.Work, o.Entry.Label(), o.Base.Label(),
			metricNames[o.Metric], ratio(o.Value), ratio(o.Near), ratio(o.Far), o.Target, o.Verdict)
	}
}

// figureColumns are those that writeFigures's heading names, from "line ns" on.
var figureColumns = []func(harness.Sample) float64{
	func(s harness.Sample) float64 { return s.Handoff },
	micros,
	func(s harness.Sample) float64 { return 1e9 / s.Nanos },
	bandwidth,
	func(s harness.Sample) float64 { return s.LeaderCPU / 1e3 },
	func(s harness.Sample) float64 { return s.PeerCPU / 1e3 },
	func(s harness.Sample) float64 { return float64(s.Resident) / (1 << 20) },
	func(s harness.Sample) float64 { return float64(s.PoolPeak) / (1 << 20) },
	func(s harness.Sample) float64 { return float64(s.Lost) },
}

// writeFigures has a line of medians for each entry and kind of cores.
func writeFigures(w io.Writer, figures []compare.Figure) {
	fmt.Fprint(w, "\nwork\tcontender\tpasses\tline ns\tus/msg\tmsg/s\tMiB/s\trecv CPU us\tsend CPU us\tresident MiB\tpool peak MiB\tlost")
	for _, all := range figures {
		for _, cores := range []harness.Cores{harness.Near, harness.Far, ""} {
			if f := all.On(cores); len(f.Samples) > 0 {
				fmt.Fprintf(w, "\n%s\t%s\t%d %s", f.Work, f.Label(), len(f.Samples), cores)
				for _, column := range figureColumns {
					fmt.Fprint(w, "\t", digits(f.Median(column)))
				}
			}
		}
	}
	fmt.Fprintln(w)
}
