package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	out := report.Output{W: os.Stdout, Format: o.Format}
	if !o.Final && term.IsTerminal(int(os.Stderr.Fd())) {
		out.Terminal = os.Stderr
	}
	return out
}

// measure leads the crew through the plan, unless err says why there is none, and prints the report.
func measure(ctx context.Context, o options.Options, crew *harness.Crew, err error) error {
	out := newOutput(o)
	pair := report.NewPair(out)
	if err == nil {
		err = cmp.Or(crew.Measure(ctx, o.Setup, o.Plan, pair), crew.Close())
	}
	return out.End(ctx, pair, err)
}

func dialServer(ctx context.Context, o options.Options) (*harness.Crew, error) {
	dialer := net.Dialer{Timeout: o.Setup.Timeout}
	conn, err := dialer.DialContext(ctx, "tcp", o.Address)
	if err != nil {
		return nil, fmt.Errorf("%w; start rxbench --server there, with --bind ADDRESS if it is another machine", err)
	}
	return harness.Join(contender.Open, conn), nil
}

func runComparison(ctx context.Context, o options.Options) error {
	if o.Dir != "" {
		if err := os.MkdirAll(o.Dir, 0o777); err != nil {
			return fmt.Errorf("%w; give --out a directory that you can write to", err)
		}
	}
	out := newOutput(o)
	results, err := compare.Run(ctx, o.Comparison, out.Progress)
	comparison := &report.Comparison{Results: results}
	err = errors.Join(out.End(ctx, comparison, err), comparison.Print(out))
	if o.Dir != "" {
		err = errors.Join(err, comparison.Save(o.Dir))
	}
	return err
}
