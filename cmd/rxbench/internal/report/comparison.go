package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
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

// Text is the whole report in one format.
func (c *Comparison) Text(f Format) ([]byte, error) {
	switch f {
	case JSON:
		return encode(c, "")
	case Benchstat:
		return benchstat(c.Results), nil
	}
	return comparisonTable(c.Results), nil
}

// Save writes every format and the plots into dir.
func (c *Comparison) Save(dir string) error {
	err := savePlots(c.Results, dir)
	for format, name := range map[Format]string{Table: "compare.txt", JSON: "compare.json", Benchstat: "compare.bench"} {
		text, textErr := c.Text(format)
		err = errors.Join(err, textErr, os.WriteFile(filepath.Join(dir, name), text, 0o666))
	}
	return err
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
func leaderCPU(s harness.Sample) float64 { return s.LeaderCPU / 1e3 }
func peerCPU(s harness.Sample) float64   { return s.PeerCPU / 1e3 }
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
	if len(r.Figures) > 0 && r.Figures[0].Dist != "" {
		writeWorkloads(w, r.Figures)
	} else {
		writeFigures(w, r.Figures)
		writeLatencyCosts(w, r.Figures)
	}
	_ = w.Flush() // into memory
	return text.Bytes()
}

func writeChecks(w io.Writer, r compare.Results) {
	fmt.Fprintln(w, "\nrow\twork\tof\tagainst\tmedian\tquartiles\ttarget\tverdict")
	for _, o := range r.Checks {
		value := fmt.Sprintf("%.2fx time\t%.2f-%.2f", o.Value.Median, o.Value.Low, o.Value.High)
		switch {
		case o.Verdict == compare.Unmeasured:
			value = "-\t-"
		case o.Metric == compare.RateRatio:
			value = fmt.Sprintf("%.2fx rate\t%.2f-%.2f", o.Value.Median, o.Value.Low, o.Value.High)
		case o.Metric == compare.ServerCPURatio:
			value = fmt.Sprintf("%.2fx server CPU\t%.2f-%.2f", o.Value.Median, o.Value.Low, o.Value.High)
		case o.Metric == compare.Allocations:
			value = fmt.Sprintf("%.3f/msg\t%.3f-%.3f", o.Value.Median, o.Value.Low, o.Value.High)
		case o.Metric == compare.ResidentGrowth:
			value = fmt.Sprintf("%.1f MiB more\t%.1f-%.1f", o.Value.Median, o.Value.Low, o.Value.High)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", o.Row, o.Entry.Work, o.Entry.Label(), o.Base.Label(), value, o.Target, o.Verdict)
	}
}

// writeFigures has a line for each kind of work and contender, and a column for each size.
func writeFigures(w io.Writer, figures []compare.Figure) {
	var lines []string
	cells := map[string]map[int]string{}
	for _, f := range figures {
		line := f.Kind() + "\t" + f.Label()
		if cells[line] == nil {
			lines, cells[line] = append(lines, line), map[int]string{}
		}
		cells[line][f.Size] = digits(f.Median(micros))
	}
	slices.Sort(lines)
	sizes := sizesOf(figures)
	fmt.Fprint(w, "\nus/message\t")
	for _, size := range sizes {
		fmt.Fprint(w, "\t", harness.SizeWord(size))
	}
	for _, line := range lines {
		fmt.Fprint(w, "\n", line)
		for _, size := range sizes {
			fmt.Fprint(w, "\t", cells[line][size])
		}
	}
	fmt.Fprintln(w)
}

// writeLatencyCosts sets each latency beside the CPU time that it cost.
func writeLatencyCosts(w io.Writer, figures []compare.Figure) {
	heading := "\nwork\tcontender\tus/message\tclient CPU us/msg\tserver CPU us/msg\n"
	for _, f := range figures {
		if f.Test != harness.Latency {
			continue
		}
		cpu := "-\t-"
		if f.Contender != harness.Perftest {
			cpu = digits(f.Median(leaderCPU)) + "\t" + digits(f.Median(peerCPU))
		}
		fmt.Fprintf(w, "%s%s\t%s\t%s\t%s\n", heading, f.Work, f.Label(), digits(f.Median(micros)), cpu)
		heading = ""
	}
}

func sizesOf(figures []compare.Figure) (sizes []int) {
	for _, f := range figures {
		sizes = append(sizes, f.Size)
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

func writeWorkloads(w io.Writer, figures []compare.Figure) {
	fmt.Fprintln(w, "\nwork\tclients\tmode\tmsg/s\tMiB/s\trecv CPU us/msg\tsend CPU us/msg\tresident MiB\tpool peak MiB\tlost")
	for _, f := range figures {
		fmt.Fprintf(w, "%s\t%d\t%s", f.Work, f.Peers(), f.Contender)
		for _, field := range []func(harness.Sample) float64{
			func(s harness.Sample) float64 { return 1e9 / s.Nanos },
			bandwidth,
			leaderCPU,
			peerCPU,
			func(s harness.Sample) float64 { return float64(s.Resident) / (1 << 20) },
			func(s harness.Sample) float64 { return float64(s.PoolPeak) / (1 << 20) },
		} {
			fmt.Fprint(w, "\t", digits(f.Median(field)))
		}
		fmt.Fprintf(w, "\t%g\n", f.Median(func(s harness.Sample) float64 { return float64(s.Lost) }))
	}
}
