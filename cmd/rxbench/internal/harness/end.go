// Package harness measures a contender between processes. One process, the
// leader, has a control connection to each of its peers: its Crew. Each process
// opens an End of the contender, and then all run passes, which the leader times.
package harness

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Limits on what a user, or a client of the server, may ask for.
const (
	MaxSize    = 1 << 30
	MaxWindow  = 1 << 16
	MinTimeout = time.Second
	MaxTimeout = time.Hour
	// MaxValidated bounds a window's bytes, which are all apart if they are checked.
	MaxValidated int64 = 4 << 30
)

// Defaults.
const (
	Window  = 32 // unfinished sends, as in ucx_perftest
	Timeout = 30 * time.Second
)

// End is one process's part of a contender.
type End interface {
	Address() []byte
	// Connect gets every peer's address at the leader, and the leader's at a peer.
	Connect(addresses [][]byte) error
	// Run plays p.Role for a whole pass, inside m.Time.
	Run(p Pass, m *Meter) (Tally, error)
	Close() error
}

// Opener makes an End whose methods stop waiting when ctx ends.
type Opener func(ctx context.Context, s Setup) (End, error)

// Setup is what an End is opened with.
type Setup struct {
	Transport Transport `json:"transport"`
	Contender Contender `json:"mode"`
	// Largest is the size of the largest message to come, unless a Dist varies it.
	Largest int `json:"largest"`
	// Timeout is how long an end waits for a sign of life.
	Timeout time.Duration `json:"timeout_ns"`
	Variant
	Seat   int  `json:"seat,omitempty"` // numbers the peers from 0
	Leader bool `json:"-"`
	Local  bool `json:"-"` // all ends are on this machine, and must keep off the network
}

func (s Setup) check() error {
	switch {
	case !slices.Contains(Transports, s.Transport):
		return fmt.Errorf("unknown transport %q", s.Transport)
	case s.Largest < 0 || s.Largest > MaxSize:
		return fmt.Errorf("largest size %d is outside 0 to %d", s.Largest, MaxSize)
	case s.Timeout < MinTimeout || s.Timeout > MaxTimeout:
		return fmt.Errorf("timeout %v is outside %v to %v", s.Timeout, MinTimeout, MaxTimeout)
	}
	return nil
}

// Pass is one unbroken run of messages. A warm-up or a measurement is a series of them.
type Pass struct {
	Test   Test `json:"test"`
	Size   int  `json:"size"`
	Window int  `json:"window"` // sends that may be unfinished at once
	// Validate has the sender write all of each message, and the receiver read and check all of it.
	Validate bool  `json:"validate"`
	Count    int64 `json:"count"` // iterations with each peer
	Dist     Dist  `json:"dist,omitempty"`
	Seed     int64 `json:"seed,omitempty"`
	Role     Role  `json:"-"`
	// Gap is the pause before each round trip. Only the leader, which pings, needs it.
	Gap time.Duration `json:"-"`
}

func (p Pass) check(s Setup) error {
	switch _, known := traits[p.Test]; {
	case !known:
		return fmt.Errorf("unknown test %q", p.Test)
	case p.Size < 0 || p.Size > s.Largest:
		return fmt.Errorf("size %d is outside 0 to %d", p.Size, s.Largest)
	case p.Window < 1 || p.Window > MaxWindow:
		return fmt.Errorf("window %d is outside 1 to %d", p.Window, MaxWindow)
	case p.Validate && int64(p.Window)*int64(p.Size) > MaxValidated:
		return fmt.Errorf("a window of %d messages of %d bytes is too large to validate", p.Window, p.Size)
	}
	return nil
}
