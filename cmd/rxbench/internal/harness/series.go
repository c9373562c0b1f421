package harness

import (
	"context"
	"math"
	"time"
)

const (
	// passTime is short enough for a progress line and for Ctrl-C, and long enough
	// that the end of a stream, where its window drains, does not show in its rate.
	passTime = 250 * time.Millisecond
	// turn is the least time for each further peer. Peers may share a core, and
	// a shorter pass would time little but the wait for it.
	turn = 40 * time.Millisecond
	// ramp bounds a pass by the iterations before it, since a few say little about the pace.
	ramp      = 16
	unlimited = math.MaxInt64
)

// Limit ends a series after Count iterations, or, if Time is set, once about
// that time is over and AtLeast iterations have run.
type Limit struct {
	Count   int64
	Time    time.Duration
	AtLeast int64
}

// pacer sizes the passes of one piece of work. Each pass has a count, which both ends know, so no
// contender needs a way to be stopped. Each is short, so one that outlasts the timeout has a silent end.
type pacer struct {
	longest time.Duration // of a pass
	pace    float64       // nanoseconds for each iteration of the last pass, without its gap
	seen    int64         // iterations so far
}

// next is the count of the pass that follows done iterations in elapsed, or 0 at the limit.
func (p pacer) next(limit Limit, done int64, elapsed, gap time.Duration) int64 {
	fit := func(d time.Duration) int64 { return int64(float64(d) / max(p.pace+float64(gap), 1)) }
	wanted := limit.Count - done
	if limit.Time > 0 && elapsed >= limit.Time*4/5 { // the rest would take ever shorter passes
		wanted = min(wanted, limit.AtLeast-done)
	} else if limit.Time > 0 {
		wanted = min(wanted, max(fit(limit.Time-elapsed), limit.AtLeast-done, 1))
	}
	return max(min(wanted, max(fit(p.longest), 1), ramp*p.seen+1), 0)
}

// series runs passes of p on one meter, until limit or the leader's stop. It calls progress after each.
func (l *leader) series(p Pass, limit Limit, m *Meter, progress func(done int64)) (sum tallies, _ error) {
	for done := int64(0); l.stop.Err() == nil; {
		before := m.last
		if p.Count = l.pacer.next(limit, done, m.last+time.Duration(done)*p.Gap, p.Gap); p.Count == 0 {
			return sum, nil
		}
		if err := l.pass(p, m, &sum); err != nil {
			return sum, err
		}
		done += p.Count
		l.pacer.seen += p.Count
		l.pacer.pace = float64(m.last-before) / float64(p.Count)
		progress(done)
	}
	return sum, context.Cause(l.stop)
}
