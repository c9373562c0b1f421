package harness

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	// MaxSampleTime is the longest that Sample can be asked for.
	MaxSampleTime = 2 * time.Second
	// A warm-up has at least coldCount messages or coldBytes, to touch UCX's segments and the buffers.
	coldCount = 512
	coldBytes = 16 << 20
	// From largeSize, what a program does with a message matters: it decides which core's cache has the bytes.
	largeSize = 64 << 10
	// largeWindow lets one such message be written while another travels. Each needs
	// memory of its own, so more would only crowd the cache.
	largeWindow = 2
)

// Sample is the means of one measurement. A round trip counts as two messages, its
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
	// Handoff is the time for a cache line to go between the two CPUs, just after the pass, or 0 if unknown.
	Handoff float64 `json:"cache_line_ns,omitempty"`
	Cores   Cores   `json:"cores,omitempty"`
}

// Cores says whether two CPUs shared a cache, in a run where they did at some times and not at others.
type Cores string

// The kinds of cores.
const (
	Near Cores = "near"
	Far  Cores = "far"
)

// Sample opens e, warms it up, times it for about d and closes it, so that no
// idle contender is left to disturb the next.
func (c *Crew) Sample(stop context.Context, e Entry, d time.Duration) (s Sample, err error) {
	setup := Setup{Transport: e.Transport, Contender: e.Contender, Largest: e.Size, Timeout: Timeout, Variant: e.Variant}
	err = c.lead(stop, setup, func(l *leader) (err error) {
		s, err = l.sample(e.Work, max(d, time.Duration(e.Peers()-1)*turn))
		return err
	})
	return s, err
}

// sample warms up at full speed, and then at the work's own, since a contender may adapt how it waits.
func (l *leader) sample(w Work, d time.Duration) (Sample, error) {
	p := Pass{Test: w.Test, Size: w.Size, Window: w.Test.Window(), Dist: w.Dist, Seed: w.Seed, Gap: w.Gap}
	if w.Size >= largeSize && w.Dist == "" {
		p.Validate, p.Window = true, min(p.Window, largeWindow)
	}
	if w.Gap > 0 {
		d = min(20*d, MaxSampleTime) // or a few round trips would leave all to chance
	}
	cold, m, quiet := p, NewMeter(p), func(int64) {}
	cold.Gap = 0
	var warmup, t tallies
	first, err := l.series(cold, Limit{Count: int64(min(coldCount, coldBytes/p.Size))}, NewMeter(p), quiet)
	if err == nil {
		warmup, err = l.series(p, Limit{Count: unlimited, Time: d / 3}, NewMeter(p), quiet)
	}
	if err == nil {
		t, err = l.series(p, Limit{Count: unlimited, Time: d, AtLeast: 4}, m, quiet)
	}
	if err != nil {
		return Sample{}, err
	}
	s := Sample{Messages: m.count * m.messages, PoolPeak: t.leader.PoolPeak, Growth: t.leader.Growth + t.peers.Growth}
	s.Lost = first.lost() + warmup.lost() + t.lost()
	messages := float64(s.Messages)
	bytes := messages * float64(p.Size)
	if p.Dist != "" {
		bytes = float64(t.leader.Bytes)
	}
	s.Nanos = float64(m.last) / messages
	s.MiBPerSecond = bytes / (1 << 20) / m.last.Seconds()
	s.LeaderCPU, s.PeerCPU = float64(t.leader.CPU)/messages, float64(t.peers.CPU)/messages
	s.Allocs = float64(t.leader.Allocs+t.peers.Allocs) / messages
	s.Resident, err = MemoryStatus("VmRSS")
	return s, err
}

// MemoryStatus is a line of the kernel's account of this process, in bytes.
func MemoryStatus(name string) (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	var kib int64
	_, rest, _ := strings.Cut(string(status), name+":")
	_, err = fmt.Sscan(rest, &kib)
	return kib << 10, err
}
