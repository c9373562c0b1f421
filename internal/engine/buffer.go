package engine

import (
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/pages"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Buffer is memory that counts the operations which use it.
type Buffer struct {
	mem    []byte
	loan   *loan       // nil if it was mapped for the Buffer
	shared bool        // UCX has allocated it, and it goes with its exposure
	users  pages.Users // operations in flight

	exposures exposures
}

// NewBuffer maps size bytes.
func (c *Context) NewBuffer(size int) (*Buffer, error) {
	if err := c.checkOpen(); err != nil {
		return nil, err
	}
	if size < 0 {
		return nil, fmt.Errorf("ucp: buffer size %d is negative", size)
	}
	mem, err := Memory.Buffer(size)
	if err != nil {
		return nil, err
	}
	return &Buffer{mem: mem}, nil
}

// Closed reports whether Close has been called.
func (b *Buffer) Closed() bool { return b.users.Closed() }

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

// Borrow keeps the memory until GiveBack.
func (b *Buffer) Borrow() error {
	if !b.users.Add() {
		return ErrBufferClosed
	}
	return nil
}

// GiveBack frees the memory, if Close has left that to it.
func (b *Buffer) GiveBack() {
	if b.users.Done() {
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
	users, first := b.users.Close()
	switch {
	case b.loan != nil && users > 0:
		return fmt.Errorf("ucp: the registered memory is in use by %d sends or receives: "+
			"Wait for them, or close their worker, and then Close again", users)
	case b.loan != nil || first && users == 0: // a second end waits for the first
		b.free()
	case first:
		return fmt.Errorf("ucp: buffer closed while in use by %d sends or receives, and is freed when they end: "+
			"Wait for them first", users)
	}
	return nil
}
