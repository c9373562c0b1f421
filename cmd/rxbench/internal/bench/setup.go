package bench

import (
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
)

// Mode names a receive pool's mode.
type Mode string

// The modes of package rxpool.
const (
	Reserve Mode = "reserve"
	Grow    Mode = "grow"
	Probe   Mode = "probe"
)

// Modes lists every Mode.
var Modes = []Mode{Reserve, Grow, Probe}

// Setup is what both ends share for a whole connection.
type Setup struct {
	Transport Transport `json:"transport"`
	Mode      Mode      `json:"mode"`
	// Largest is the size of the largest message to come.
	Largest int `json:"largest"`
	// Timeout is how long either end waits for a sign of life.
	Timeout time.Duration `json:"timeout_ns"`
}

// Check refuses a Setup that is outside the limits.
func (s Setup) Check() error {
	switch {
	case !slices.Contains(Transports, s.Transport):
		return fmt.Errorf("unknown transport %q", s.Transport)
	case !slices.Contains(Modes, s.Mode):
		return fmt.Errorf("unknown mode %q", s.Mode)
	case s.Largest < 0 || s.Largest > MaxSize:
		return fmt.Errorf("largest size %d is outside 0 to %d", s.Largest, MaxSize)
	case s.Timeout < MinTimeout || s.Timeout > MaxTimeout:
		return fmt.Errorf("timeout %v is outside %v to %v", s.Timeout, MinTimeout, MaxTimeout)
	}
	return nil
}
