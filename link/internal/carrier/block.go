package carrier

import (
	"fmt"

	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// Block is memory that holds received frames, or one large message. The messages in it
// share it. The lock of the carrier that it came from guards it, even after Close.
type Block struct {
	Mem   []byte
	Len   int         // of what is in use
	Gen   uint32      // rises when the block is recycled
	Mutex *wait.Mutex // set only once, since a second Release reads it while the block is reused

	from  *Blocks
	users int
}

// Keep adds users.
func (b *Block) Keep(users int) { b.users += users }

// Drop takes one away, and recycles the block after the last.
func (b *Block) Drop() {
	b.users--
	if b.users == 0 {
		b.Gen++
		b.from.recycle(b)
	}
}

// Blocks is the source of a carrier's blocks. Its Mutex guards it, and it works after the carrier has closed.
type Blocks struct {
	Mutex *wait.Mutex
	Pool  *recycle.Pool
	// Reuse is nil, or reports whether the carrier has kept a block that has no user left.
	Reuse func(*Block) bool

	spares line.Spares[Block]
}

// New gives a block of at least this size, which has one user.
func (all *Blocks) New(size int) (*Block, error) {
	mem, err := all.Pool.Get(size)
	if err != nil {
		return nil, fmt.Errorf("link: receive: %w", err)
	}
	b := all.spares.Get()
	if b.from == nil {
		b.Mutex, b.from = all.Mutex, all
	}
	b.Mem, b.Len, b.users = mem, 0, 1
	return b, nil
}

func (all *Blocks) recycle(b *Block) {
	if all.Reuse == nil || !all.Reuse(b) {
		all.Pool.Put(b.Mem)
		all.spares.Put(b)
	}
}
