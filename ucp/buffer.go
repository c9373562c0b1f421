package ucp

import "github.com/ucxrx/ucxrx/internal/engine"

// Buffer is memory that UCX can use without a copy: outside Go's heap,
// page-aligned, zeroed and committed on first touch. It works with any worker
// and stays valid, whatever else is closed, until its own Close.
type Buffer engine.Buffer

func (b *Buffer) engine() *engine.Buffer { return (*engine.Buffer)(b) }

// NewBuffer maps size bytes.
func (c *Context) NewBuffer(size int) (*Buffer, error) {
	b, err := c.engine().NewBuffer(size)
	return (*Buffer)(b), err
}

// Bytes is the buffer's memory, or nil after Close. The slice must not be used
// after Close, nor changed where a send or a receive is using it.
func (b *Buffer) Bytes() []byte { return b.engine().Bytes() }

// Close frees the memory. If sends or receives are still using it, Close says
// so in an error; they go on unharmed, and the memory is freed after the last.
func (b *Buffer) Close() error { return b.engine().Close() }
