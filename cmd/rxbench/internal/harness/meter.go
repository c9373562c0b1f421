package harness

import (
	"runtime"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"
)

const (
	// Samples are in picoseconds: a streamed message can take under 50 ns.
	psPerNs       = 1000
	psPerUs       = 1e6
	longestSample = int64(MaxTimeout) * psPerNs
)

// Meter times one end's passes.
type Meter struct {
	messages int64 // in one iteration
	stride   int64 // iterations between two readings of the clock

	epoch          time.Time
	last           time.Duration // the latest reading, since epoch
	count, untimed int64

	samples *hdrhistogram.Histogram // nil where the mean is enough
	longest int64
	cpu     time.Duration // of the last pass
	allocs  int64         // of the last pass
}

// NewMeter returns a meter for passes like p.
func NewMeter(p Pass) *Meter { return &Meter{messages: p.Test.Messages(), stride: strideOf(p)} }

// strideOf spares the clock, which costs about as much as sending a small message.
func strideOf(p Pass) int64 {
	const most = 32
	if p.Test == TagLat || p.Test == AMLat || p.Test == Get && p.Window == 1 { // these show their tails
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
	m.epoch = time.Now().Add(-m.last) // the clock stands still between passes
	err := loop()
	if err == nil {
		m.Mark()
		m.last = time.Since(m.epoch)
	}
	m.cpu, m.allocs = cpuTime()-cpu, heapAllocs()-allocs
	return err
}

// Lap records that n iterations have ended. It allocates nothing.
func (m *Meter) Lap(n int64) {
	m.untimed += n
	if m.untimed >= m.stride {
		m.Mark()
	}
}

// Pause sleeps for d with the clock stopped. CPU time still counts.
func (m *Meter) Pause(d time.Duration) {
	start := time.Now()
	time.Sleep(d)
	m.epoch = m.epoch.Add(time.Since(start))
}

// Mark ends a sample. Before a last wait, it keeps that out of the samples but not out of the mean.
func (m *Meter) Mark() {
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
