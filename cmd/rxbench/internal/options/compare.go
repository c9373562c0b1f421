package options

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
)

const compareSynopsis = `rxbench compare runs ucxrx, C and Go's sockets in interleaved rounds.

Usage:
  rxbench compare [--only ROWS]                  the speed targets
  rxbench compare [--dist LIST] [--clients N]    a workload, in each pool mode

Rows:
  %s

Flags:
`

const (
	defaultRounds   = 7
	targetPassTime  = 20 * time.Millisecond
	loadPassTime    = 200 * time.Millisecond
	maxRounds       = 1000
	maxClients      = 64
	maxWorkloadSize = 4 << 20
)

func newCompareFlags() *pflag.FlagSet {
	f := newFlagSet("rxbench " + compareWord)
	f.String("only", "", "measure only this `LIST` of rows")
	f.String("rounds", "", "`N` passes for each contender (default 7)")
	f.String("time", "", "length of a pass, as a `TIME` (default 20ms; 200ms for a workload)")
	f.StringP("cpus", "c", "", "`LIST` of CPUs, like 0-3,6: the receiver's, then the senders' (default: all)")
	f.String("dist", "", "workload: `LIST` of fixed, uniform, log-normal and bursts, or all")
	f.String("clients", "", "workload: `N` sending processes (default 1)")
	f.StringP("size", "s", "", "workload: the typical `SIZE` (default 4KiB)")
	f.String("seed", "", "workload: `N` that fixes the sizes (default 1)")
	f.String("transport", "", "workload: `KIND`, shm (the default) or tcp")
	f.Bool("json", false, "print one JSON document")
	f.Bool("benchstat", false, "print a line for each pass, for benchstat")
	f.String("out", "", "also write every format and the SVG plots into `DIR`")
	f.BoolP("help", "h", false, "print this text")
	return f
}

func rowNames(checks []compare.Check) (names []string) {
	for _, c := range checks {
		names = append(names, c.Row)
	}
	return slices.Compact(names)
}

func parseCompare(args []string) (Options, error) {
	p, err := newParser(newCompareFlags(), args)
	if err != nil {
		return Options{}, err
	}
	targets := compare.Targets()
	if p.on("help") {
		return Options{Role: Inform, Text: fmt.Sprintf(compareSynopsis, strings.Join(rowNames(targets), " ")) + p.flags.FlagUsages()}, nil
	}
	p.refuseIf(p.flags.NArg() > 0, fmt.Sprintf("%q follows no flag; name rows like --only latency-shm,link-call", p.flags.Arg(0)))
	p.refuseIf(p.on("json") && p.on("benchstat"), "--json and --benchstat are two formats; keep one, or get both with --out DIR")
	allowed, err := harness.AllowedCPUs()
	if err != nil {
		return Options{}, err
	}
	plan := compare.Plan{Rounds: number(p, "rounds", defaultRounds, 1, maxRounds), CPUs: value(p, "cpus", allowed, parseCPUs)}
	plan.Checks, plan.PassTime = p.rows(targets)
	plan.PassTime = p.duration("time", plan.PassTime, time.Millisecond, harness.MaxSampleTime)
	p.refuseIf(len(plan.CPUs) < 2 || slices.Contains(plan.CPUs[1:], plan.CPUs[0]),
		"compare needs one CPU for the receiver and another for the senders; allow two, like -c 0,1")
	o := Options{Role: Compare, Comparison: plan, Format: p.format("benchstat", report.Benchstat), Dir: p.flags.Lookup("out").Value.String()}
	p.refuseIf(p.flags.Changed("out") && o.Dir == "", "--out is empty; name a directory")
	return o, p.err
}

// rows also returns the pass time that suits them.
func (p *parser) rows(targets []compare.Check) ([]compare.Check, time.Duration) {
	if p.flags.Changed("dist") || p.flags.Changed("clients") {
		p.refuseIf(p.flags.Changed("only"), "--only picks targets, and --dist and --clients make a workload; run them apart")
		w := harness.Work{
			Transport: p.transport(harness.SHM, []harness.Transport{harness.SHM, harness.TCP}),
			Size:      value(p, "size", 4<<10, parseSize),
			Seed:      number[int64](p, "seed", 1, 0, 1<<53),
		}
		p.refuseIf(w.Size < 1 || w.Size > maxWorkloadSize, "-s: a workload's typical size is from 1 to 4MiB")
		dists := listOf(p, "dist", harness.Dists[:1], harness.Dists)
		return compare.Workload(w, dists, number(p, "clients", 1, 1, maxClients)), loadPassTime
	}
	for _, name := range []string{"size", "seed", "transport"} {
		p.refuseIf(p.flags.Changed(name), "--"+name+" is for a workload; add --dist or --clients")
	}
	only := listOf(p, "only", rowNames(targets), rowNames(targets))
	return slices.DeleteFunc(targets, func(r compare.Check) bool { return !slices.Contains(only, r.Row) }), targetPassTime
}

// listOf reads choices with commas between them, or "all".
func listOf[T ~string](p *parser, name string, fallback, choices []T) []T {
	return value(p, name, fallback, func(text string) (list []T, err error) {
		if strings.EqualFold(strings.TrimSpace(text), "all") {
			return choices, nil
		}
		for item := range strings.SplitSeq(text, ",") {
			c, err := parseChoice(item, choices)
			if err != nil {
				return nil, err
			}
			list = append(list, c)
		}
		return list, nil
	})
}
