package harness

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/ucp"
)

const (
	runTime       = 2500 * time.Millisecond // shared by all sizes
	shortestShare = 100 * time.Millisecond
	longestShare  = time.Second
	defaultWarmup = 10000 // as in ucx_perftest
	windowBytes   = 64 << 20
)

// Plan is a run in the manner of ucx_perftest: a warm-up and a measurement of each size.
type Plan struct {
	Test       Test
	Sizes      []int
	Iterations int64 // 0: limit by time
	Warmup     int64 // negative: limit by time
	Window     int   // 0: choose by size
	Validate   bool
}

// Observer hears how a Plan goes.
type Observer interface {
	Start(Conditions) error
	Progress(text string)
	Result(Result) error
}

// Measure carries out plan. When stop ends, it reports what the current size
// has measured and returns stop's cause.
func (c *Crew) Measure(stop context.Context, setup Setup, plan Plan, o Observer) error {
	return c.lead(stop, setup, func(l *leader) error {
		// UCX settles on its transports only once traffic flows.
		var t tallies
		first := Pass{Test: plan.Test, Window: 1, Count: 1}
		err := l.pass(first, NewMeter(first), &t)
		if err := cmp.Or(err, setup.Transport.Verify(t.leader.Transports), setup.Transport.Verify(t.peers.Transports)); err != nil {
			return err
		}
		err = o.Start(Conditions{
			Test: plan.Test, Mode: setup.Contender, Validate: plan.Validate, Transport: setup.Transport,
			Transports: t.leader.Transports, PeerTransports: t.peers.Transports, UCX: ucp.Version(), PeerUCX: l.peerUCX,
		})
		for i := 0; i < len(plan.Sizes) && err == nil; i++ {
			err = l.measure(plan.step(plan.Sizes[i]), o)
		}
		return err
	})
}

func (l *leader) measure(s step, o Observer) error {
	l.pacer.seen = 0 // the last size's pace says nothing
	warmup, err := l.series(s.pass, s.warmup, NewMeter(s.pass), progress(o, SizeText(s.pass.Size)+", warming up", s.warmup))
	if err != nil {
		return err
	}
	m := NewMeter(s.pass).keepSamples()
	measured, err := l.series(s.pass, s.measure, m, progress(o, SizeText(s.pass.Size), s.measure))
	// An interrupted user gets the figures even if the peer no longer answers.
	if m.count == 0 || err != nil && l.stop.Err() == nil {
		return err
	}
	result := newResult(s.pass, m, warmup, measured)
	result.Partial = err != nil
	return cmp.Or(o.Result(result), err)
}

func progress(o Observer, what string, limit Limit) func(int64) {
	return func(done int64) {
		text := fmt.Sprintf("%s: %d iterations", what, done)
		if limit.Time == 0 {
			text += fmt.Sprintf(" (%d%%)", 100*done/limit.Count)
		}
		o.Progress(text)
	}
}

type step struct {
	pass            Pass
	warmup, measure Limit
}

// step fills in what the plan leaves open. It limits by time, since no
// count suits both 8 B over shared memory and 64 MiB over TCP.
func (p Plan) step(size int) step {
	share := min(max(runTime/time.Duration(len(p.Sizes)), shortestShare), longestShare)
	// A pass cannot end before its window drains.
	window := cmp.Or(p.Window, min(max(windowBytes/max(size, 1), 2), p.Test.Window()))
	s := step{
		pass:    Pass{Test: p.Test, Size: size, Window: window, Validate: p.Validate},
		warmup:  Limit{Count: defaultWarmup, Time: share, AtLeast: 2},
		measure: Limit{Count: unlimited, Time: share, AtLeast: 4},
	}
	if p.Warmup >= 0 {
		s.warmup = Limit{Count: p.Warmup}
	}
	if p.Iterations > 0 {
		s.measure = Limit{Count: p.Iterations}
	}
	return s
}
