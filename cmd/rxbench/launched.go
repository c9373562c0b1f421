package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/affinity"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/ranks"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/session"
	"github.com/ucxrx/ucxrx/job"
)

const (
	// reportGrace is rank 0's time to print its report before another rank ends the job.
	reportGrace = 4 * time.Second
	// outputGrace lets the launcher pass on what was printed: Hydra drops it at an abort.
	outputGrace = 500 * time.Millisecond
)

// measureInJob is a run with no host, under a launcher or not.
func measureInJob(ctx context.Context, o options.Options, side session.Side) error {
	joining, cancel := context.WithTimeout(ctx, o.Setup.Timeout)
	defer cancel()
	j, err := job.Join(joining)
	if err == nil && j.Size() == 1 {
		if err = j.Close(); err == nil {
			return drive(ctx, o, side, againstChild)
		}
	}
	if err != nil {
		return endReport(ctx, newWriter(o.Format), err)
	}
	play := playCrowd
	if j.Size() == 2 {
		play = playPair
	}
	if err := play(ctx, j, o, side); err != nil {
		return abort(ctx, j, err)
	}
	return j.Close()
}

// abort ends every rank. It speaks first, since the launcher kills this one too.
func abort(ctx context.Context, j *job.Job, err error) error {
	status := exitFailed
	var stopped interruption
	if errors.As(context.Cause(ctx), &stopped) {
		status = exitSignal + int(stopped.signal)
	} else if !errors.Is(err, errTold) {
		say(fmt.Sprintf("rank %d: %v", j.Rank(), err))
	}
	if j.Rank() != 0 {
		time.Sleep(reportGrace)
	}
	time.Sleep(outputGrace)
	return cmp.Or(j.Abort(status), context.Cause(ctx), errTold)
}

// playPair is the usual run, with rank 0 as the client.
func playPair(ctx context.Context, j *job.Job, o options.Options, side session.Side) error {
	open := side.Open
	// The ranks may be on different machines, whatever their stream looks like.
	side.Open = func(s bench.Setup, _ bool) (bench.Backend, error) { return open(s, false) }
	pair := func(cpus []int, run func(net.Conn) error) error {
		if err := affinity.Pin(cpus); err != nil {
			return err
		}
		return ranks.Pair(ctx, j, o.Setup, run)
	}
	first, second := affinity.Split(o.CPUs)
	if j.Rank() == 1 {
		return pair(second, func(conn net.Conn) error { return session.Serve(ctx, conn, side) })
	}
	return drive(ctx, o, side, func(ctx context.Context, o options.Options, client session.Client) error {
		return pair(first, func(conn net.Conn) error { return client.Run(ctx, conn, o.Setup, o.Plan) })
	})
}

// playCrowd runs the patterns of three or more ranks, which rank 0 reports.
func playCrowd(ctx context.Context, j *job.Job, o options.Options, side session.Side) error {
	if o.Format == options.CSV || o.Plan.Window > 1 {
		if j.Rank() != 0 {
			return errTold
		}
		return errors.New("-v and -O are for two ranks; drop them, or start two")
	}
	doc := ranks.Document{
		FormatVersion: ranks.FormatVersion, Ranks: j.Size(), Sizes: o.Plan.Sizes, Mode: o.Setup.Mode,
		Validate: o.Plan.Validate, Transport: o.Setup.Transport, UCX: side.UCX, Results: []ranks.Result{},
	}
	show := func(text string) (err error) {
		if j.Rank() == 0 && o.Format == options.Table {
			_, err = fmt.Print(text)
		}
		return err
	}
	err := cmp.Or(affinity.Pin(affinity.Deal(o.CPUs, j.Rank())), show(doc.Heading()))
	if err == nil {
		err = ranks.Measure(ctx, j, o.Setup, o.Plan, func(r ranks.Result) error {
			doc.Results = append(doc.Results, r)
			return show(r.Row())
		})
	}
	if j.Rank() != 0 || o.Format != options.JSON {
		return err
	}
	if doc.Status, err = statusOf(ctx, err); doc.Status == report.Failed {
		doc.Error = err.Error()
	}
	return errors.Join(err, json.NewEncoder(os.Stdout).Encode(doc))
}
