package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contender"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/ranks"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
	"github.com/ucxrx/ucxrx/job"
)

const (
	// reportGrace is rank 0's time to print its report before another rank ends the job.
	reportGrace = 4 * time.Second
	// outputGrace lets the launcher pass on what was printed: Hydra drops it at an abort.
	outputGrace = 500 * time.Millisecond
)

// measureInJob is a run with no host, under a launcher or not.
func measureInJob(ctx context.Context, o options.Options) error {
	joining, cancel := context.WithTimeout(ctx, o.Setup.Timeout)
	defer cancel()
	j, err := job.Join(joining)
	if err != nil {
		return measure(ctx, o, nil, err)
	}
	if j.Size() == 1 {
		var crew *harness.Crew
		if err = j.Close(); err == nil {
			ours, theirs := harness.SplitCPUs(o.CPUs)
			crew, err = harness.Spawn(contender.Open, ours, theirs)
		}
		return measure(ctx, o, crew, err)
	}
	play := playCrowd
	if j.Size() == 2 {
		play = playPair
	}
	if err := play(ctx, j, o); err != nil {
		return abort(ctx, j, err)
	}
	return j.Close()
}

// abort ends every rank. It speaks first, since the launcher kills this one too.
func abort(ctx context.Context, j *job.Job, err error) error {
	if ctx.Err() == nil && !errors.Is(err, errTold) {
		say(fmt.Sprintf("rank %d: %v", j.Rank(), err))
	}
	if j.Rank() != 0 {
		time.Sleep(reportGrace)
	}
	time.Sleep(outputGrace)
	return cmp.Or(j.Abort(exitStatus(context.Cause(ctx))), context.Cause(ctx), errTold)
}

// playPair is the usual run, with rank 0 as the client.
func playPair(ctx context.Context, j *job.Job, o options.Options) error {
	cpus, other := harness.SplitCPUs(o.CPUs)
	if j.Rank() == 1 {
		cpus = other
	}
	pinErr := harness.Pin(cpus)
	conn, hangUp, err := ranks.Pair(ctx, j, o.Setup)
	switch err = cmp.Or(pinErr, err); {
	case err != nil && j.Rank() == 0:
		return measure(ctx, o, nil, err)
	case err != nil:
		return err
	case j.Rank() == 1:
		return hangUp(harness.Serve(ctx, contender.Open, conn))
	}
	return hangUp(measure(ctx, o, harness.Join(contender.Open, conn), nil))
}

// playCrowd runs the patterns of three or more ranks, which rank 0 reports.
func playCrowd(ctx context.Context, j *job.Job, o options.Options) error {
	switch poolless := o.Plan.Test.Contender() != ""; {
	case !poolless && o.Format != report.CSV && o.Plan.Window <= 1:
	case j.Rank() != 0:
		return errTold
	case poolless:
		return fmt.Errorf("-t %s is for two ranks, as more exchange only tagged messages; drop it, or start two", o.Plan.Test)
	default:
		return errors.New("-v and -O are for two ranks; drop them, or start two")
	}
	out := newOutput(o)
	if j.Rank() != 0 {
		out.W = io.Discard
	}
	r, err := report.StartRanks(out, j.Size(), o.Setup, o.Plan)
	if err = cmp.Or(err, harness.Pin(harness.DealCPU(o.CPUs, j.Rank()))); err == nil {
		err = ranks.Measure(ctx, j, o.Setup, o.Plan, r.Result)
	}
	return out.End(ctx, r, err)
}
