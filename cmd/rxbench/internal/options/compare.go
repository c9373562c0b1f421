package options

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/affinity"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
)

// CompareWord is the first argument of rxbench compare.
const CompareWord = "compare"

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

// Comparison is a checked command line of rxbench compare.
type Comparison struct {
	Role   Role // SelfContained, Second or Help
	Plan   compare.Plan
	Format Format
	Dir    string // for every format and the plots
}

func newCompareFlags() *pflag.FlagSet {
	f := newFlagSet("rxbench " + CompareWord)
	f.String("only", "", "measure only this `LIST` of rows")
	f.String("rounds", "", "`N` passes for each contender (default 7)")
	f.String("time", "", "length of a pass, as a `TIME` (default 20ms; 200ms for a workload)")
	f.StringP("cpus", "c", "", "`LIST` of CPUs: the receiver's, then the senders' (default: all)")
	f.String("dist", "", "workload: `LIST` of fixed, uniform, log-normal and bursts, or all")
	f.String("clients", "", "workload: `N` sending processes (default 1)")
	f.StringP("size", "s", "", "workload: the typical `SIZE` (default 4KiB)")
	f.String("seed", "", "workload: `N` that fixes the sizes (default 1)")
	f.String("transport", "", "workload: `KIND`, shm (the default) or tcp")
	f.Bool("json", false, "print one JSON document")
	f.Bool("benchstat", false, "print a line for each pass, for benchstat")
	f.String("out", "", "also write every format and the SVG plots into `DIR`")
	addCommonFlags(f)
	return f
}

func rowNames(rows []compare.Row) (names []string) {
	for _, row := range rows {
		names = append(names, row.Name)
	}
	return names
}

// CompareUsage is the text for rxbench compare --help.
func CompareUsage() string {
	return fmt.Sprintf(compareSynopsis, strings.Join(rowNames(compare.Targets("")), " ")) + newCompareFlags().FlagUsages()
}

// ParseCompare reads the arguments after CompareWord, for a version of UCX.
func ParseCompare(args []string, ucx string) (Comparison, error) {
	p, err := newParser(newCompareFlags(), args)
	switch {
	case err != nil:
		return Comparison{}, err
	case p.on("help"):
		return Comparison{Role: Help}, nil
	case p.on(secondFlag):
		return Comparison{Role: Second}, nil
	}
	p.refuseIf(p.flags.NArg() > 0, fmt.Sprintf("%q follows no flag; name rows like --only depth,senders", p.flags.Arg(0)))
	p.refuseIf(p.on("json") && p.on("benchstat"), "--json and --benchstat are two formats; keep one, or get both with --out DIR")
	allowed, err := affinity.Allowed()
	if err != nil {
		return Comparison{}, err
	}
	c := Comparison{Dir: p.flags.Lookup("out").Value.String(), Plan: compare.Plan{
		Rounds:     number(p, "rounds", defaultRounds, 1, maxRounds),
		CPUs:       value(p, "cpus", allowed, parseCPUs),
		UCX:        ucx,
		PlayerArgs: append([]string{CompareWord}, SecondArgs(nil)...),
	}}
	p.refuseIf(p.flags.Changed("out") && c.Dir == "", "--out is empty; name a directory")
	if p.on("json") {
		c.Format = JSON
	} else if p.on("benchstat") {
		c.Format = Benchstat
	}
	c.Plan.Rows, c.Plan.PassTime = p.rows(ucx)
	c.Plan.PassTime = value(p, "time", c.Plan.PassTime, parsePassTime)
	cpus := c.Plan.CPUs
	p.refuseIf(len(cpus) < 2 || slices.Contains(cpus[1:], cpus[0]),
		"compare needs one CPU for the receiver and another for the senders; allow two, like -c 0,1")
	return c, p.err
}

// rows also returns the pass time that suits them.
func (p *parser) rows(ucx string) ([]compare.Row, time.Duration) {
	if p.flags.Changed("dist") || p.flags.Changed("clients") {
		p.refuseIf(p.flags.Changed("only"), "--only picks targets, and --dist and --clients make a workload; run them apart")
		w := contest.Work{
			Transport: choice(p, "transport", contest.SHM, []contest.Transport{contest.SHM, contest.TCP}),
			Size:      value(p, "size", 4<<10, parseSize),
			Seed:      number[int64](p, "seed", 1, 0, 1<<53),
		}
		p.refuseIf(w.Size < 1 || w.Size > maxWorkloadSize, "-s: a workload's typical size is from 1 to 4MiB")
		dists := listOf(p, "dist", contest.Dists[:1], contest.Dists)
		return []compare.Row{compare.Workload(w, dists, number(p, "clients", 1, 1, maxClients))}, loadPassTime
	}
	for _, name := range []string{"size", "seed", "transport"} {
		p.refuseIf(p.flags.Changed(name), "--"+name+" is for a workload; add --dist or --clients")
	}
	rows := compare.Targets(ucx)
	only := listOf(p, "only", rowNames(rows), rowNames(rows))
	return slices.DeleteFunc(rows, func(r compare.Row) bool { return !slices.Contains(only, r.Name) }), targetPassTime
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

func parsePassTime(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err != nil || d < time.Millisecond || d > contest.MaxPassTime {
		return 0, fmt.Errorf("%q will not do; write a time from 1ms to %s with its unit, like 50ms", text, contest.MaxPassTime)
	}
	return d, nil
}
