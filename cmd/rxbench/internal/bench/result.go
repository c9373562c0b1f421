package bench

// Run describes the conditions that a set of results was measured under.
type Run struct {
	Test           Test      `json:"test"`
	Mode           Mode      `json:"mode"`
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

// Result is the outcome of one Step.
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

// NewResult sums up a step whose meter has at least one lap. Losses and growths
// include the warm-up's, since that is where a pool first meets a new size.
func NewResult(p Pass, m *Meter, warmup, measured Tallies) Result {
	messages := m.count * m.messages
	delivered := messages
	if p.Test == Bandwidth {
		delivered -= measured.Server.Lost // a stream does not resend
	}
	r := Result{
		Size:       p.Size,
		Window:     p.Window,
		Iterations: m.count,
		Seconds:    m.last.Seconds(),
		Latency:    m.distribution(),
		Partial:    m.stopped,
	}
	r.Rate = float64(delivered) / r.Seconds
	r.Bandwidth = r.Rate * float64(p.Size) / (1 << 20)
	r.Allocs = float64(measured.Client.Allocs+measured.Server.Allocs) / float64(messages)
	for _, t := range []Tally{warmup.Client, warmup.Server, measured.Client, measured.Server} {
		r.Lost += t.Lost
		r.Grown += t.Grown
	}
	return r
}
