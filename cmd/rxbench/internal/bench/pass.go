package bench

import (
	"fmt"
	"slices"
)

// Test is a traffic pattern, named as in ucx_perftest.
type Test string

const (
	// Latency is a ping-pong: an iteration is one round trip.
	Latency Test = "tag_lat"
	// Bandwidth is a one-way stream: an iteration is one message.
	Bandwidth Test = "tag_bw"
)

// Tests lists every Test.
var Tests = []Test{Latency, Bandwidth}

// Messages is the number of messages in one iteration.
func (t Test) Messages() int64 {
	if t == Latency {
		return 2
	}
	return 1
}

// Pass is one unbroken run of messages: a warm-up or a measurement. Its length
// is left to the driving side, which can therefore stop at any time.
type Pass struct {
	Test Test `json:"test"`
	Size int  `json:"size"`
	// Window is the number of sends that may be unfinished at once.
	Window   int  `json:"window"`
	Validate bool `json:"validate"`
}

// Check refuses a Pass that is outside the limits or does not fit s.
func (p Pass) Check(s Setup) error {
	switch {
	case !slices.Contains(Tests, p.Test):
		return fmt.Errorf("unknown test %q", p.Test)
	case p.Size < 0 || p.Size > s.Largest:
		return fmt.Errorf("size %d is outside 0 to %d", p.Size, s.Largest)
	case p.Window < 1 || p.Window > MaxWindow:
		return fmt.Errorf("window %d is outside 1 to %d", p.Window, MaxWindow)
	}
	return nil
}
