package rxpool

import (
	"cmp"
	"fmt"
	"math/bits"
	"time"

	"github.com/ucxrx/ucxrx/ucp"
)

// Mode is how a pool makes room for a message of unknown size.
type Mode int

const (
	// Reserve posts receives over MaxSize of address space each. Only the pages
	// that messages touch become resident, and they go back when traffic shrinks
	// or stops. It is lossless and the fastest.
	Reserve Mode = iota
	// Grow posts receives of InitialSize. A larger message is a LostError, and
	// the buffers grow so that a resend fits. It takes the least address space.
	Grow
	// Probe posts nothing until a message's size is known, and keeps all its
	// buffers within MaxBytes. It is lossless.
	Probe
)

// String is the mode's name in lower case.
func (m Mode) String() string {
	if m < Reserve || m > Probe {
		return fmt.Sprintf("Mode(%d)", int(m))
	}
	return [...]string{"reserve", "grow", "probe"}[m]
}

// Config sets up a Pool.
type Config struct {
	// Filter selects the pool's messages. Zero means all.
	Filter ucp.Filter
	// Mode is Reserve unless set.
	Mode Mode
	// Depth is the number of descriptors, and so of messages that can be
	// arriving, queued or held at once. Zero means 32; at most 1,048,576.
	Depth int
	// InitialSize is the first size of Grow's buffers. Zero means 4 KiB.
	InitialSize int
	// MaxSize is the largest message; a larger one is a LostError. Zero means
	// 64 MiB; at most 1 TiB.
	MaxSize int
	// MaxBytes is Probe's budget for all its buffers, at least MaxSize. Zero
	// means 4 times MaxSize.
	MaxBytes int
	// NextSize gives Grow's new buffer size, at least need, after a loss. It runs
	// in the goroutine that receives the LostError. Nil means the power of two
	// that holds need. The result is capped at MaxSize.
	NextSize func(have, need int) int
	// Ordered delivers in the order in which messages were matched, which is the
	// order of sending for each endpoint. Otherwise a small message may overtake
	// a large one.
	Ordered bool
	// StallTime is how long a message may take to arrive before its descriptor
	// counts as stuck and is replaced. Zero means 5 s.
	StallTime time.Duration
}

const (
	maxDepth   = 1 << 20
	maxMaxSize = 1 << 40
)

func (c Config) withDefaults() (Config, error) {
	for _, field := range []struct {
		name        string
		value, most int
	}{
		{"Depth", c.Depth, maxDepth},
		{"MaxSize", c.MaxSize, maxMaxSize},
		{"InitialSize", c.InitialSize, cmp.Or(c.MaxSize, defaultMaxSize)},
	} {
		if field.value < 0 || field.value > field.most {
			return c, fmt.Errorf("rxpool: %s is %d: use 1 to %d, or 0 for the default", field.name, field.value, field.most)
		}
	}
	c.Depth = cmp.Or(c.Depth, 32)
	c.MaxSize = cmp.Or(c.MaxSize, defaultMaxSize)
	c.InitialSize = cmp.Or(c.InitialSize, min(4<<10, c.MaxSize))
	c.MaxBytes = cmp.Or(c.MaxBytes, 4*c.MaxSize)
	c.StallTime = cmp.Or(c.StallTime, 5*time.Second)
	if c.NextSize == nil {
		c.NextSize = func(_, need int) int { return powerOfTwo(need) }
	}
	switch {
	case c.Mode < Reserve || c.Mode > Probe:
		return c, fmt.Errorf("rxpool: Mode is %d: use Reserve, Grow or Probe", int(c.Mode))
	case c.MaxBytes < c.MaxSize:
		return c, fmt.Errorf("rxpool: MaxBytes is %d, too little for one message of MaxSize %d: "+
			"raise it, or lower MaxSize", c.MaxBytes, c.MaxSize)
	case c.StallTime < 0:
		return c, fmt.Errorf("rxpool: StallTime is %v: use a positive time, or 0 for the default", c.StallTime)
	}
	return c, nil
}

const defaultMaxSize = 64 << 20

// powerOfTwo is the least one that is at least n, for positive n.
func powerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }
