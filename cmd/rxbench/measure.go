package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/term"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/affinity"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/session"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/spawn"
)

func measure(ctx context.Context, o options.Options, side session.Side) error {
	if o.Role == options.Client {
		return drive(ctx, o, side, againstServer)
	}
	return measureInJob(ctx, o, side)
}

// drive plays the client and prints the report.
func drive(ctx context.Context, o options.Options, side session.Side, against func(context.Context, options.Options, session.Client) error) error {
	out := newWriter(o.Format)
	progress := report.NewProgressLine(os.Stderr)
	client := session.Client{
		Side: side,
		OnStart: func(r bench.Run) error {
			progress.Clear()
			return out.Start(r)
		},
		OnResult: func(r bench.Result) error {
			progress.Clear()
			return out.Result(r)
		},
	}
	if !o.Final && term.IsTerminal(int(os.Stderr.Fd())) {
		client.OnProgress = progress.Show
	}
	err := against(ctx, o, client)
	progress.Clear()
	return endReport(ctx, out, err)
}

func endReport(ctx context.Context, out report.Writer, err error) error {
	status, err := statusOf(ctx, err)
	return errors.Join(err, out.End(status, err))
}

// statusOf blames a signal, if there was one, for the error that ended a run.
func statusOf(ctx context.Context, err error) (report.Status, error) {
	switch {
	case err == nil:
		return report.Complete, nil
	case ctx.Err() != nil:
		return report.Interrupted, context.Cause(ctx)
	}
	return report.Failed, err
}

func newWriter(f options.Format) report.Writer {
	switch f {
	case options.CSV:
		return report.NewCSV(os.Stdout)
	case options.JSON:
		return report.NewJSON(os.Stdout)
	default:
		return report.NewTable(os.Stdout)
	}
}

func againstServer(ctx context.Context, o options.Options, client session.Client) error {
	if err := affinity.Pin(o.CPUs); err != nil {
		return err
	}
	dialer := net.Dialer{Timeout: o.Setup.Timeout}
	conn, err := dialer.DialContext(ctx, "tcp", o.Address)
	if err != nil {
		return fmt.Errorf("%w; start rxbench --server there, with --bind ADDRESS if it is another machine", err)
	}
	return client.Run(ctx, conn, o.Setup, o.Plan)
}

func againstChild(ctx context.Context, o options.Options, client session.Client) error {
	ours, theirs := affinity.Split(o.CPUs)
	// Start first, or the child would inherit our CPUs and refuse its own.
	child, err := spawn.Start(options.SecondArgs(theirs)...)
	if err != nil {
		return fmt.Errorf("start the second process: %w", err)
	}
	if err := affinity.Pin(ours); err != nil {
		return cmp.Or(err, child.Conn.Close(), child.Wait())
	}
	err = client.Run(ctx, child.Conn, o.Setup, o.Plan)
	return cmp.Or(err, child.Wait())
}
