package ucp

import (
	"errors"
	"fmt"
	"sync/atomic"
)

// Buffer is memory that UCX can use without a copy: outside Go's heap,
// page-aligned, zeroed and committed on first touch. It works with any worker
// and stays valid, whatever else is closed, until its own Close.
type Buffer struct {
	mem   []byte
	state atomic.Int64 // operations in flight, plus bufferClosed
}

const bufferClosed = 1 << 62

// NewBuffer maps size bytes.
func (c *Context) NewBuffer(size int) (*Buffer, error) {
	c.mu.Lock()
	closed := c.closed
	c.mu.Unlock()
	if closed {
		return nil, errContextClosed
	}
	if size < 0 {
		return nil, fmt.Errorf("ucp: buffer size %d is negative", size)
	}
	return newBuffer(size)
}

func newBuffer(size int) (*Buffer, error) {
	mem, err := mapMemory(size)
	if err != nil {
		return nil, err
	}
	return &Buffer{mem: mem}, nil
}

// mapMemory's result has the capacity that cUnmap needs.
func mapMemory(size int) ([]byte, error) {
	mem, err := cMap(max(size, 1))
	if err != nil {
		return nil, setupError(fmt.Sprintf("map %d bytes", size), err, "")
	}
	return mem[:size], nil
}

// Bytes is the buffer's memory, or nil after Close. The slice must not be used
// after Close, nor changed where a send or a receive is using it.
func (b *Buffer) Bytes() []byte {
	if b.state.Load()&bufferClosed != 0 {
		return nil
	}
	return b.mem[:len(b.mem):len(b.mem)]
}

// borrow keeps a part of the buffer mapped until giveBack.
func (b *Buffer) borrow(off, n int) ([]byte, error) {
	if b == nil {
		return nil, errors.New("ucp: buffer is nil: get one from Context.NewBuffer")
	}
	if off < 0 || n < 0 || n > len(b.mem)-off {
		return nil, fmt.Errorf("ucp: offset %d and length %d lie outside the buffer of %d bytes", off, n, len(b.mem))
	}
	for {
		state := b.state.Load()
		if state&bufferClosed != 0 {
			return nil, errBufferClosed
		}
		if b.state.CompareAndSwap(state, state+1) {
			return b.mem[off : off+n], nil
		}
	}
}

func (b *Buffer) giveBack() {
	if b.state.Add(-1) == bufferClosed {
		cUnmap(b.mem)
	}
}

// Close frees the memory. If sends or receives are still using it, Close says
// so in an error; they go on unharmed, and the memory is freed after the last.
func (b *Buffer) Close() error {
	switch before := b.state.Or(bufferClosed); {
	case before == 0:
		cUnmap(b.mem)
	case before&bufferClosed == 0:
		return fmt.Errorf("ucp: buffer closed while in use by %d sends or receives, and is freed when they end: "+
			"Wait for them first", before)
	}
	return nil
}
