package bench

import (
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	reviewEvery = 50 * time.Millisecond

	// Samples are in picoseconds: a streamed message can take under 50 ns.
	psPerNs       = 1000
	psPerUs       = 1e6
	longestSample = int64(MaxTimeout) * psPerNs
)

// Meter times one pass and decides when it ends. Only Progress may be called
// from another goroutine.
type Meter struct {
	epoch      time.Time
	last       time.Duration // of the latest clock read, since epoch
	nextReview time.Duration
	count      int64
	target     int64
	messages   int64 // in one iteration
	longest    int64
	samples    *hdrhistogram.Histogram

	limit    Limit
	stop     <-chan struct{}
	stopped  bool
	progress atomic.Int64
}

// NewMeter returns a meter that ends its pass at limit, or soon after stop is
// closed.
func NewMeter(t Test, limit Limit, stop <-chan struct{}) *Meter {
	samples := hdrhistogram.New(1, longestSample, 3)
	samples.Reset() // takes the page faults before the pass
	return &Meter{target: limit.Count, messages: t.Messages(), samples: samples, limit: limit, stop: stop}
}

// Start starts the clock.
func (m *Meter) Start() { m.epoch = time.Now() }

// Left says how many more iterations may begin, given how many have.
func (m *Meter) Left(begun int64) int64 { return m.target - begun }

// Lap records that n iterations ended since the last lap. It reads the
// monotonic clock once and allocates nothing.
func (m *Meter) Lap(n int64) {
	now := time.Since(m.epoch)
	each := int64(now-m.last) * psPerNs / (n * m.messages)
	m.last = now
	m.count += n
	m.longest = max(m.longest, each)
	_ = m.samples.RecordValues(min(each, longestSample), n) // fails only out of range
	if now >= m.nextReview {
		m.review()
	}
}

// review holds all that is too slow to do for each lap.
func (m *Meter) review() {
	m.progress.Store(m.count)
	m.nextReview = m.last + reviewEvery
	if t := m.limit.Time; t > 0 {
		if m.last >= t {
			m.target = min(m.target, m.limit.AtLeast)
		} else {
			m.nextReview = min(m.nextReview, t)
		}
	}
	select {
	case <-m.stop:
		m.target, m.stopped = 0, true
	default:
	}
}

// Extend adds the time since the last lap to the pass but to no sample. A
// stream uses it for the wait until the receiver has everything.
func (m *Meter) Extend() { m.last = time.Since(m.epoch) }

// Progress is a recent count of finished iterations.
func (m *Meter) Progress() int64 { return m.progress.Load() }

// Stopped reports whether the stop channel ended the pass.
func (m *Meter) Stopped() bool { return m.stopped }

// Iterations is the exact count of finished iterations.
func (m *Meter) Iterations() int64 { return m.count }

// distribution needs at least one lap.
func (m *Meter) distribution() Distribution {
	at := func(percentile float64) float64 {
		// The histogram answers with the top of a bucket.
		return float64(min(m.samples.ValueAtPercentile(percentile), m.longest)) / psPerUs
	}
	return Distribution{
		P50:  at(50),
		P99:  at(99),
		P999: at(99.9),
		Max:  float64(m.longest) / psPerUs,
		Mean: float64(m.last) * psPerNs / psPerUs / float64(m.count*m.messages),
	}
}
