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
	// leastCalls for each caller outweigh its waking.
	leastCalls = 4
)

// Sample is the means of one pass. A round trip counts as two messages, its
// leader is the client and its peer the server. Nanos leaves out a Work's gaps.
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
	// Growth is the peak of both ends' resident memory above its start. Only regions measure it.
	Growth int64 `json:"resident_growth_bytes,omitempty"`
}

// Sample opens e, warms it up, times it for about d and closes it, so that no
// idle contender is left to disturb the next.
func (c *Crew) Sample(stop context.Context, e Entry, d time.Duration) (s Sample, err error) {
	setup := Setup{Transport: e.Transport, Contender: e.Contender, Largest: e.Size, Timeout: Timeout, For: e.Test, Variant: e.Variant}
	p := Pass{Test: e.Test, Size: e.Size, Window: e.Test.Window(), Dist: e.Dist, Seed: e.Seed}
	err = c.lead(stop, setup, func(l *leader) (err error) {
		switch {
		case e.Gap > 0:
			s, err = l.samplePaced(p, e.Gap, stretched(d))
		case e.Callers > 0:
			s, err = l.sampleCallers(p, stretched(d))
		case e.Size == MaxSize: // one takes longer than any d
			s, err = l.sampleCount(p, 1)
		default:
			s, err = l.sample(p, max(d, time.Duration(e.Peers()-1)*turn))
		}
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

// stretched is for passes that d would leave to chance: one with gaps has few
// round trips, and the threads of many callers take turns on their core.
func stretched(d time.Duration) time.Duration { return min(20*d, MaxSampleTime) }

// samplePaced warms up at full speed for UCX's segments, and then with the gap,
// since a contender may adapt how it waits.
func (l *leader) samplePaced(p Pass, gap, d time.Duration) (Sample, error) {
	if _, err := l.sampleCount(p, coldCount); err != nil {
		return Sample{}, err
	}
	p.Gap = gap
	count := max(int64(d/gap), 4)
	if _, err := l.sampleCount(p, count/4); err != nil {
		return Sample{}, err
	}
	return l.sampleCount(p, count)
}

// sampleCallers has few passes, as the shortest can take far longer than d. The
// first gives each caller one call.
func (l *leader) sampleCallers(p Pass, d time.Duration) (Sample, error) {
	callers := int64(l.setup.Callers)
	if _, err := l.sampleCount(p, callers); err != nil {
		return Sample{}, err
	}
	s, err := l.sampleCount(p, leastCalls*callers)
	if err != nil {
		return Sample{}, err
	}
	calls := int64(leastCalls * float64(d) / (s.Nanos * float64(s.Messages)))
	if calls <= leastCalls {
		return s, nil
	}
	return l.sampleCount(p, calls*callers)
}

// sampleCount times one pass of count iterations.
func (l *leader) sampleCount(p Pass, count int64) (Sample, error) {
	if l.stop.Err() != nil {
		return Sample{}, context.Cause(l.stop)
	}
	p.Count = count
	m := NewMeter(p, Limit{Count: count}, nil)
	t, err := l.pass(p, m)
	if err != nil {
		return Sample{}, err
	}
	return newSample(p, m, t, t.leader.Lost)
}

func newSample(p Pass, m *Meter, t tallies, lost int64) (Sample, error) {
	s := Sample{Messages: m.count * m.messages, PoolPeak: t.leader.PoolPeak, Lost: lost, Growth: t.leader.Growth + t.peers.Growth}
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
