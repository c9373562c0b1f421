package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/term"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contender"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
)

func newOutput(o options.Options) report.Output {
	line := &report.ProgressLine{W: io.Discard}
	if !o.Final && term.IsTerminal(int(os.Stderr.Fd())) {
		line.W = os.Stderr
	}
	return report.Output{W: os.Stdout, Format: o.Format, Line: line}
}

// measure leads the peer that find returns through the plan, and prints the report.
func measure(ctx context.Context, o options.Options, find func(context.Context, options.Options) (*harness.Crew, error)) error {
	out := newOutput(o)
	pair := report.NewPair(out)
	crew, err := find(ctx, o)
	if err == nil {
		err = cmp.Or(crew.Measure(ctx, o.Setup, o.Plan, pair), crew.Close())
	}
	return out.End(ctx, pair, err)
}

func dialServer(ctx context.Context, o options.Options) (*harness.Crew, error) {
	if err := harness.Pin(o.CPUs); err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: o.Setup.Timeout}
	conn, err := dialer.DialContext(ctx, "tcp", o.Address)
	if err != nil {
		return nil, fmt.Errorf("%w; start rxbench --server there, with --bind ADDRESS if it is another machine", err)
	}
	return harness.Join(contender.Open, conn), nil
}

func spawnSecond(_ context.Context, o options.Options) (*harness.Crew, error) {
	ours, theirs := harness.SplitCPUs(o.CPUs)
	return harness.Spawn(contender.Open, 0, ours, theirs)
}

func runComparison(ctx context.Context, o options.Options) error {
	if o.Dir != "" {
		if err := os.MkdirAll(o.Dir, 0o777); err != nil {
			return fmt.Errorf("%w; give --out a directory that you can write to", err)
		}
	}
	out := newOutput(o)
	results, err := compare.Run(ctx, o.Comparison, out.Line.Show)
	comparison := &report.Comparison{Results: results}
	err = out.End(ctx, comparison, err)
	if o.Dir != "" {
		err = errors.Join(err, comparison.Save(o.Dir))
	}
	return err
}
