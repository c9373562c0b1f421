package harness

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"time"
)

// MaxSampleTime is the longest pass that Sample can be asked for. It is well below Timeout.
const MaxSampleTime = 2 * time.Second

const (
	// turn is the least time for each further peer. Peers may share a core, and
	// a shorter pass would time little but the wait for it.
	turn = 40 * time.Millisecond
	// The first pass has coldCount messages or coldBytes, and its share of that
	// if the sample is shorter than coldTime.
	coldCount = 512
	coldBytes = 32 << 20
	coldTime  = 20 * time.Millisecond
	maxPasses = 100
	maxCount  = 1 << 30
)

// Sample is the means of one pass. A round trip counts as two messages.
// Of ucx_perftest only the first three fields are known.
type Sample struct {
	Messages     int64   `json:"messages"`
	Nanos        float64 `json:"ns_per_message"`
	MiBPerSecond float64 `json:"mib_per_second"`
	LeaderCPU    float64 `json:"receiver_cpu_ns_per_message"`
	PeerCPU      float64 `json:"sender_cpu_ns_per_message"`
	Allocs       float64 `json:"allocs_per_message"`
	Resident     int64   `json:"receiver_resident_bytes"`
	PoolPeak     int64   `json:"pool_peak_resident_bytes"`
	Lost         int64   `json:"lost"` // warm-up included
}

// Sample opens e, warms it up, times it for about d and closes it, so that no
// idle contender is left to disturb the next.
func (c *Crew) Sample(stop context.Context, e Entry, d time.Duration) (s Sample, err error) {
	setup := Setup{Transport: e.Transport, Contender: e.Contender, Largest: e.Size, Timeout: Timeout, Variant: e.Variant}
	p := Pass{Test: e.Test, Size: e.Size, Window: Window, Dist: e.Dist, Seed: e.Seed}
	err = c.lead(stop, setup, func(l *leader) (err error) {
		s, err = l.sample(p, max(d, time.Duration(e.Peers()-1)*turn))
		return err
	})
	return s, err
}

// sample finds the count that takes d. The first pass touches UCX's segments and
// the buffers, and its time says nothing. A stall can make a count far too low,
// so the next comes from the best pace so far.
func (l *leader) sample(p Pass, d time.Duration) (Sample, error) {
	count := int64(min(coldCount, coldBytes/p.Size)) * int64(min(d, coldTime)) / int64(coldTime)
	unit := max(l.setup.Backlog, 1)
	pace, sized, lost := math.Inf(1), false, int64(0)
	for i := 0; i < maxPasses && l.stop.Err() == nil; i++ {
		p.Count = max(count/unit, 1) * unit
		m := NewMeter(p, Limit{Count: p.Count}, nil)
		t, err := l.pass(p, m)
		if err != nil {
			return Sample{}, err
		}
		lost += t.leader.Lost
		if sized && m.last >= d/3 {
			return newSample(p, m, t, lost)
		}
		pace = min(pace, float64(m.last)/float64(p.Count))
		sized = i > 0 && m.last >= d/8
		goal := d / 4
		if sized {
			goal = d
		}
		count = int64(min(max(float64(goal)/pace, 4), maxCount))
	}
	return Sample{}, cmp.Or(context.Cause(l.stop),
		fmt.Errorf("none of %d passes took about %s; try a quieter machine or a longer --time", maxPasses, d))
}

func newSample(p Pass, m *Meter, t tallies, lost int64) (Sample, error) {
	s := Sample{Messages: m.count * m.messages, PoolPeak: t.leader.PoolPeak, Lost: lost}
	messages := float64(s.Messages)
	bytes := messages * float64(p.Size)
	if p.Dist != "" {
		bytes = float64(t.leader.Bytes)
	}
	s.Nanos = float64(m.last) / messages
	s.MiBPerSecond = bytes / (1 << 20) / m.last.Seconds()
	s.LeaderCPU, s.PeerCPU = float64(t.leader.CPU)/messages, float64(t.peers.CPU)/messages
	s.Allocs = float64(t.leader.Allocs+t.peers.Allocs) / messages

	var mapped, residentPages int64
	statm, err := os.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(statm), &mapped, &residentPages)
	}
	s.Resident = residentPages * int64(os.Getpagesize())
	return s, err
}
