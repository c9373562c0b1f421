package engine

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Buffer is memory that counts the operations which use it.
type Buffer struct {
	mem    []byte
	loan   *loan        // nil if it was mapped for the Buffer
	shared bool         // UCX has allocated it, and it goes with its exposure
	state  atomic.Int64 // operations in flight, plus bufferClosed
}

const bufferClosed = 1 << 62

// NewBuffer maps size bytes.
func (c *Context) NewBuffer(size int) (*Buffer, error) {
	if err := c.checkOpen(); err != nil {
		return nil, err
	}
	if size < 0 {
		return nil, fmt.Errorf("ucp: buffer size %d is negative", size)
	}
	mem, err := Map(size)
	if err != nil {
		return nil, err
	}
	return &Buffer{mem: mem}, nil
}

// Closed reports whether Close has been called.
func (b *Buffer) Closed() bool { return b.state.Load()&bufferClosed != 0 }

// Bytes is nil after Close.
func (b *Buffer) Bytes() []byte {
	if b.Closed() {
		return nil
	}
	return b.mem[:len(b.mem):len(b.mem)]
}

func (b *Buffer) slice(off, n int) ([]byte, error) {
	if b == nil {
		return nil, errors.New("ucp: buffer is nil: get one from Context.NewBuffer or Register")
	}
	if off < 0 || n < 0 || n > len(b.mem)-off {
		return nil, fmt.Errorf("ucp: offset %d and length %d lie outside the buffer of %d bytes", off, n, len(b.mem))
	}
	return b.mem[off : off+n], nil
}

// borrow keeps the memory until giveBack.
func (b *Buffer) borrow() error {
	for {
		state := b.state.Load()
		if state&bufferClosed != 0 {
			return ErrBufferClosed
		}
		if b.state.CompareAndSwap(state, state+1) {
			return nil
		}
	}
}

func (b *Buffer) giveBack() {
	if b.state.Add(-1) == bufferClosed {
		b.free()
	}
}

func (b *Buffer) free() {
	b.unexpose()
	switch {
	case b.loan != nil:
		b.loan.end()
	case !b.shared:
		ucx.Unmap(b.mem)
	}
}

// Close frees the memory or gives it back, or leaves that to the last operation.
func (b *Buffer) Close() error {
	before := b.state.Or(bufferClosed)
	users := before &^ bufferClosed
	switch {
	case b.loan != nil && users > 0:
		return fmt.Errorf("ucp: the registered memory is in use by %d sends or receives: "+
			"Wait for them, or close their worker, and then Close again", users)
	case b.loan != nil || before == 0: // a second end waits for the first
		b.free()
	case before == users:
		return fmt.Errorf("ucp: buffer closed while in use by %d sends or receives, and is freed when they end: "+
			"Wait for them first", users)
	}
	return nil
}
