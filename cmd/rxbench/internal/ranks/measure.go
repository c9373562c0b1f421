package ranks

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/job"
)

// Unless told otherwise, a pass has as many rounds as fit these for one receiver.
const (
	passMessages = 100_000
	passBytes    = 256 << 20
)

// Result is what all ranks together received in one pattern.
type Result struct {
	Pattern    Pattern  `json:"pattern"`
	Rounds     int64    `json:"rounds"`
	Messages   int64    `json:"messages"`
	Bytes      int64    `json:"bytes"`
	Lost       int64    `json:"lost"`
	Seconds    float64  `json:"seconds"`
	Rate       float64  `json:"messages_per_second"`
	Bandwidth  float64  `json:"mib_per_second"`
	Transports []string `json:"transports"`
}

// Measure runs each pattern. All ranks must call it; rank 0 gets the results.
func Measure(ctx context.Context, j *job.Job, s harness.Setup, plan harness.Plan, onResult func(Result) error) error {
	m, err := open(ctx, j, s)
	if err != nil {
		return err
	}
	for _, p := range []Pattern{FanIn, AllToAll} {
		r, err := m.measure(ctx, p, plan)
		if err == nil && j.Rank() == 0 {
			err = onResult(r)
		}
		if err != nil {
			return m.close(ctx, err)
		}
	}
	return m.close(ctx, nil)
}

func (m *mesh) measure(ctx context.Context, p Pattern, plan harness.Plan) (Result, error) {
	fit := min(passMessages/int64(len(plan.Sizes)), passBytes/roundBytes(plan)) / int64(m.job.Size()-1)
	r := Result{Pattern: p, Rounds: cmp.Or(plan.Iterations, max(fit, 2))}
	warmup := plan.Warmup
	if warmup < 0 {
		warmup = max(fit/10, 1)
	}
	x := m.newExchange(p, plan)
	for _, rounds := range []int64{warmup, r.Rounds} {
		if err := x.pass(ctx, rounds); err != nil {
			return r, err
		}
	}
	for _, rank := range x.receivers {
		chosen := m.peers[rank].Transports()
		if err := m.setup.Transport.Verify(chosen); err != nil {
			return r, err
		}
		x.tally.Transports = union(x.tally.Transports, chosen)
	}
	err := m.bounded(ctx, func(ctx context.Context) error { return m.gather(ctx, x.tally, &r) })
	return r, err
}

// gather adds every rank's tally to rank 0's result. Its time is the slowest rank's.
func (m *mesh) gather(ctx context.Context, own Result, r *Result) error {
	key := string(r.Pattern)
	text, err := json.Marshal(own)
	if err == nil {
		err = m.job.Put(ctx, key, text)
	}
	if err == nil {
		err = m.job.Fence(ctx)
	}
	if err != nil || m.job.Rank() != 0 {
		return err
	}
	for rank := range m.job.Size() {
		var t Result
		text, err := m.job.Get(ctx, rank, key)
		if err := cmp.Or(err, json.Unmarshal(text, &t)); err != nil {
			return err
		}
		r.Messages += t.Messages
		r.Bytes += t.Bytes
		r.Lost += t.Lost
		r.Seconds = max(r.Seconds, t.Seconds)
		r.Transports = union(r.Transports, t.Transports)
	}
	r.Rate, r.Bandwidth = float64(r.Messages)/r.Seconds, float64(r.Bytes)/(1<<20)/r.Seconds
	return nil
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
