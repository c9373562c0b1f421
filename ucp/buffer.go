//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"unsafe"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// Buffer is memory that UCX can use without a copy. It works with any worker
// and stays valid, whatever else is closed, until its own Close.
type Buffer engine.Buffer

func (b *Buffer) engine() *engine.Buffer { return (*engine.Buffer)(b) }

// NewBuffer maps size bytes: outside Go's heap, page-aligned, zeroed and committed
// on first touch.
func (c *Context) NewBuffer(size int) (*Buffer, error) {
	b, err := c.engine().NewBuffer(size)
	return (*Buffer)(b), err
}

// Register makes the program's own memory a Buffer: a Go slice, a mapping or C's.
// Until Close has returned nil, p must stay mapped, with the same pages and
// protection. Read-only memory can only be sent from.
//
// An RDMA device pins all of p now. If it refuses, as under ulimit -l, the bytes are
// copied on their way instead. So register once, and not for each message.
func (c *Context) Register(p []byte) (*Buffer, error) {
	b, err := c.engine().Register(p)
	return (*Buffer)(b), err
}

// Part is the Len bytes of a Buffer at Offset. A message has up to 262,144 parts.
type Part struct {
	Buffer      *Buffer
	Offset, Len int
}

func engineParts(parts []Part) []engine.Part {
	first := (*engine.Part)(unsafe.Pointer(unsafe.SliceData(parts))) // only the type of Buffer differs
	return unsafe.Slice(first, len(parts))
}

// Bytes is the buffer's memory, or nil after Close. The slice must not be used
// after Close, nor changed where a send or a receive is using it.
func (b *Buffer) Bytes() []byte { return b.engine().Bytes() }

// Close frees the memory. If sends or receives are still using it, Close says
// so in an error; they go on unharmed, and the memory is freed after the last.
//
// Registered memory is not freed, but is the program's again once Close has
// returned nil. Until then each Close gives that error.
func (b *Buffer) Close() error { return b.engine().Close() }
