package harness

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"
)

const (
	reviewEvery = 50 * time.Millisecond

	// Samples are in picoseconds: a streamed message can take under 50 ns.
	psPerNs       = 1000
	psPerUs       = 1e6
	longestSample = int64(MaxTimeout) * psPerNs
)

// Limit ends a pass after Count iterations, or, if Time is set, once Time is
// over and AtLeast iterations have run.
type Limit struct {
	Count   int64
	Time    time.Duration
	AtLeast int64
}

// Meter times one end's pass, and decides when it ends.
type Meter struct {
	limit    Limit
	stop     <-chan struct{}
	messages int64 // in one iteration
	stride   int64 // iterations between two readings of the clock

	epoch          time.Time
	last           time.Duration // the latest reading, since epoch
	nextReview     time.Duration
	count, untimed int64
	target         int64
	stopped        bool
	progress       atomic.Int64 // a recent count, for other goroutines

	samples *hdrhistogram.Histogram // nil where the mean is enough
	longest int64
	cpu     time.Duration
	allocs  int64
}

// NewMeter returns a meter that ends p at limit, or soon after stop is closed.
func NewMeter(p Pass, limit Limit, stop <-chan struct{}) *Meter {
	return &Meter{limit: limit, stop: stop, messages: p.Test.Messages(), stride: strideOf(p), target: limit.Count}
}

// strideOf spares the clock, which costs about as much as sending a small message.
func strideOf(p Pass) int64 {
	const most = 32
	switch {
	case p.Test.Contender() == RMA && p.Count > 0: // the C loop, its rival, reads no clock at all
		return most
	case p.Test == TagLat, p.Test == AMLat, p.Test == Get && p.Window == 1: // these show their tails
		return 1
	}
	return int64(min(max(64<<10/max(p.Size, 1), 1), most))
}

func (m *Meter) keepSamples() *Meter {
	m.samples = hdrhistogram.New(1, longestSample, 3)
	m.samples.Reset() // takes the page faults before the pass
	return m
}

// Time measures loop. Before it, meet must get all ends polling, so that the
// first sample holds neither the meter's slow start nor the waking of a peer.
func (m *Meter) Time(meet, loop func() error) error {
	allocs := heapAllocs()
	if err := meet(); err != nil {
		return err
	}
	cpu := cpuTime()
	m.epoch = time.Now()
	err := loop()
	if err == nil {
		m.sample()
	}
	m.cpu, m.allocs = cpuTime()-cpu, heapAllocs()-allocs
	return err
}

// Left says how many more iterations may begin, given how many have.
func (m *Meter) Left(begun int64) int64 { return m.target - begun }

// Progress is a count of ended iterations that changes about 20 times a second.
func (m *Meter) Progress() int64 { return m.progress.Load() }

// Lap records that n iterations have ended. It allocates nothing.
func (m *Meter) Lap(n int64) {
	m.untimed += n
	if m.untimed >= m.stride {
		m.sample()
	}
}

// Await adds wait's time to the pass but to no sample.
func (m *Meter) Await(wait func() error) error {
	m.sample()
	err := wait()
	m.last = time.Since(m.epoch)
	return err
}

// Pause sleeps for d with the clock stopped. CPU time still counts.
func (m *Meter) Pause(d time.Duration) {
	start := time.Now()
	time.Sleep(d)
	m.epoch = m.epoch.Add(time.Since(start))
}

func (m *Meter) sample() {
	if m.untimed == 0 {
		return
	}
	now := time.Since(m.epoch)
	if m.samples != nil {
		each := int64(now-m.last) * psPerNs / (m.untimed * m.messages)
		m.longest = max(m.longest, each)
		_ = m.samples.RecordValues(min(each, longestSample), m.untimed) // fails only out of range
	}
	m.count += m.untimed
	m.last, m.untimed = now, 0
	if now >= m.nextReview {
		m.review()
	}
}

// review holds all that is too slow to do for each sample.
func (m *Meter) review() {
	m.progress.Store(m.count)
	m.nextReview = m.last + reviewEvery
	if t := m.limit.Time; t > 0 && m.last >= t {
		m.target = min(m.target, m.limit.AtLeast)
	} else if t > 0 {
		m.nextReview = min(m.nextReview, t)
	}
	select {
	case <-m.stop:
		m.target, m.stopped = 0, true
	default:
	}
}

// percentile is the time for one message, in microseconds.
func (m *Meter) percentile(p float64) float64 {
	// The histogram answers with the top of a bucket.
	return float64(min(m.samples.ValueAtPercentile(p), m.longest)) / psPerUs
}

// heapAllocs stops the world, as the cheaper counter in runtime/metrics lags.
func heapAllocs() int64 {
	var s runtime.MemStats
	runtime.ReadMemStats(&s)
	return int64(s.Mallocs)
}

func cpuTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t) // fails only for an unknown clock
	return time.Duration(t.Nano())
}
