package carrier

import (
	"time"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

const (
	// Packable is the largest message that is held back in a burst.
	Packable = 32 << 10
	// HoldTime is the longest that a frame waits for more.
	HoldTime = 150 * time.Microsecond

	// A burst begins with burstRun messages that follow each other about as fast as
	// they can be sent one by one, with nothing received between them.
	burstRun = 8
)

// These are the longest that each message of such a run may take.
const (
	PaceOverMemory  = 3 * time.Microsecond
	PaceOverNetwork = 20 * time.Microsecond
)

// Burst is what a connection knows of its sender's pace.
type Burst struct {
	// On says that small plain messages are held back. The carrier turns it off.
	On bool

	run   int           // messages in a row that were sent one by one
	began time.Duration // of that run's second message
}

// MayHold reports whether a frame is of those that a burst holds back.
func MayHold(h wire.Header, size int) bool { return size <= Packable && h.Kind().IsPlain() }

// Count notes a frame that MayHold passes outside a burst, and reports whether one begins with it.
func (b *Burst) Count(pace time.Duration) bool {
	b.run++
	switch b.run {
	case 2: // a lone message reads no clock
		b.began = wait.Now()
	case burstRun:
		b.On, b.run = wait.Now()-b.began < burstRun*pace, 0
	}
	return b.On
}

// Heard notes that something has arrived, which the next message may be the answer to.
func (b *Burst) Heard() { b.run = 0 }
