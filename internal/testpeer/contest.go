package testpeer

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// leastRounds is how many a contest needs for its verdict, since any one may meet a stall.
const leastRounds = 5

// Work does one thing n times.
type Work func(ctx context.Context, n int) error

// Each is the Work that repeats step.
func Each(step func(context.Context) error) Work {
	return func(ctx context.Context, n int) (err error) {
		for ; n > 0 && err == nil; n-- {
			err = step(ctx)
		}
		return err
	}
}

// Contest sets one way of doing some work against another.
type Contest struct {
	Ours, Base Work
	// Target is the most that Ours may take, as a multiple of Base's time. Zero is none.
	Target float64
	// PassTime is about how long each works in a round. Zero is 20 ms.
	PassTime time.Duration
}

// Run has the two take turns, so that the machine's drift cancels. An iteration of the benchmark is
// a round, and it adds rounds up to leastRounds. It reports medians, and fails if the ratio is over the target.
func (c Contest) Run(b *testing.B) {
	passTime := cmp.Or(c.PassTime, 20*time.Millisecond)
	ourPass, basePass := newPass(b, c.Ours, passTime), newPass(b, c.Base, passTime)
	var ours, bases, ratios []float64
	round := func() {
		our, base := ourPass(), basePass()
		ours, bases, ratios = append(ours, our), append(bases, base), append(ratios, our/base)
	}
	for b.Loop() {
		round()
	}
	for len(ratios) < leastRounds {
		round()
	}
	b.ReportMetric(median(ours), "ns/op")
	b.ReportMetric(median(bases), "base-ns/op")
	b.ReportMetric(median(ratios), "ratio")
	if ratio := median(ratios); c.Target > 0 && ratio > c.Target {
		b.Errorf("%.2f times the base's time, and the target is %v", ratio, c.Target)
	}
}

// newPass warms w up. Its result times one pass of about d, in nanoseconds for each of w's steps.
func newPass(b *testing.B, w Work, d time.Duration) func() float64 {
	n := 1
	pass := func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		start := time.Now()
		require.NoError(b, w(ctx, n))
		return float64(time.Since(start)) / float64(n)
	}
	// A stall or a cold start can lengthen any one pass, so the better of two counts.
	stepTime := func() float64 { return min(pass(), pass()) }
	for stepTime()*float64(n) < float64(d/4) {
		n *= 2
	}
	n = max(1, int(float64(d)/stepTime()))
	return pass
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
