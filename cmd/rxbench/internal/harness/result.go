package harness

import "time"

// Conditions are what a Plan's results were measured under.
type Conditions struct {
	Test           Test      `json:"test"`
	Mode           Contender `json:"mode"`
	Validate       bool      `json:"validate"`
	Transport      Transport `json:"transport_requested"`
	Transports     []string  `json:"transports"`
	PeerTransports []string  `json:"peer_transports"`
	UCX            string    `json:"ucx_version"`
	PeerUCX        string    `json:"peer_ucx_version"`
}

// Distribution describes the time for one message, in microseconds.
type Distribution struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
	Mean float64 `json:"mean"`
}

// Result is what a Plan found for one size.
type Result struct {
	Size       int          `json:"size_bytes"`
	Window     int          `json:"window"`
	Iterations int64        `json:"iterations"`
	Seconds    float64      `json:"seconds"`
	Latency    Distribution `json:"latency_us"`
	Rate       float64      `json:"messages_per_second"`
	Bandwidth  float64      `json:"mib_per_second"`
	Allocs     float64      `json:"allocs_per_message"`
	Lost       int64        `json:"lost"`
	Grown      int64        `json:"grown"`
	Partial    bool         `json:"partial"`
}

// newResult needs a meter with at least one sample. Losses and growths include
// the warm-up's, since that is where a pool first meets a new size.
func newResult(p Pass, m *Meter, warmup, measured tallies) Result {
	messages := float64(m.count * m.messages)
	delivered := messages
	if p.Test == TagBW {
		delivered -= float64(measured.peers.Lost) // a stream does not resend
	}
	r := Result{Size: p.Size, Window: p.Window, Iterations: m.count, Seconds: m.last.Seconds()}
	r.Latency = Distribution{
		P50: m.percentile(50), P99: m.percentile(99), P999: m.percentile(99.9),
		Max: float64(m.longest) / psPerUs, Mean: r.Seconds * 1e6 / messages,
	}
	r.Rate = delivered / r.Seconds
	r.Bandwidth = r.Rate * float64(p.Size) / (1 << 20)
	r.Allocs = float64(measured.leader.Allocs+measured.peers.Allocs) / messages
	r.Lost = warmup.lost() + measured.lost()
	r.Grown = warmup.leader.Grown + warmup.peers.Grown + measured.leader.Grown + measured.peers.Grown
	return r
}

// Tally is what an end found in a pass, or a sum of those. A contender fills in what it knows, and the harness adds the costs.
type Tally struct {
	Lost   int64         `json:"lost"`
	Grown  int64         `json:"grown"`
	Allocs int64         `json:"allocs"`
	CPU    time.Duration `json:"cpu_ns,omitempty"`
	Growth int64         `json:"growth,omitempty"` // of resident memory since Connect, at its peak
	// Transports are final once traffic has flowed.
	Transports []string `json:"transports"`

	Bytes    int64 `json:"-"` // received
	PoolPeak int64 `json:"-"` // resident bytes
}

// add sums the counts, and takes the rest from the later tally.
func (t *Tally) add(later Tally) {
	t.Lost += later.Lost
	t.Grown += later.Grown
	t.Allocs += later.Allocs
	t.CPU += later.CPU
	t.Bytes += later.Bytes
	t.Growth, t.PoolPeak, t.Transports = later.Growth, later.PoolPeak, later.Transports
}

// tallies holds the sums over some passes, for the leader and for all its peers.
type tallies struct{ leader, peers Tally }

func (t tallies) lost() int64 { return t.leader.Lost + t.peers.Lost }
