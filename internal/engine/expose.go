package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/room"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// exposure is a Buffer that one context's peers can reach. It keeps UCX's context.
type exposure struct {
	context *Context
	c       ucx.Exposed
	key     []byte
}

// exposures lists those of one Buffer, oldest first. The first of a shared Buffer owns its memory, and so ends last.
type exposures struct {
	mu  sync.Mutex
	all []exposure
}

var errNoRMA = errors.New("ucp: RMA is off: set Config.RMA at both ends, or use the regions of package link")

func (c *Context) retainForRMA() error {
	if c.owner == 0 {
		return errNoRMA
	}
	return c.retain()
}

// NewSharedBuffer has UCX allocate size bytes, and exposes them until the Buffer's Close.
func (c *Context) NewSharedBuffer(size int) (*Buffer, error) {
	action := fmt.Sprintf("allocate %d shared bytes", size)
	if size <= 0 {
		return nil, fmt.Errorf("ucp: %s: the size must be positive", action)
	}
	if err := room.Check(room.Need{Descriptors: 1, Mappings: 2, Bytes: size}, room.Spare); err != nil {
		return nil, systemFailure(action, err)
	}
	if err := c.retainForRMA(); err != nil {
		return nil, err
	}
	mem, handle, r := c.c.Allocate(size)
	if r.Status != ucx.OK {
		c.release()
		return nil, failure(action, r)
	}
	clear(mem) // without shared memory it comes from the heap
	b := &Buffer{mem: mem, shared: true}
	if _, err := c.addExposure(b, handle); err != nil {
		return nil, err
	}
	return b, nil
}

// Expose returns the key to b, the same one each time.
func (c *Context) Expose(b *Buffer) ([]byte, error) {
	if _, err := b.slice(0, 0); err != nil {
		return nil, err
	}
	if len(b.mem) == 0 || b.ReadOnly() {
		return nil, errors.New("ucp: the buffer is empty or read-only, and a peer's put would crash this process: expose writable memory")
	}
	if err := b.Borrow(); err != nil {
		return nil, err
	}
	defer b.GiveBack()
	if err := c.retainForRMA(); err != nil {
		return nil, err
	}
	if key := c.keyOf(b); key != nil {
		c.release()
		return key, nil
	}
	handle, r := c.c.Expose(b.mem)
	if r.Status != ucx.OK {
		c.release()
		return nil, failure("expose buffer", r)
	}
	return c.addExposure(b, handle)
}

func (c *Context) keyOf(b *Buffer) []byte {
	b.exposures.mu.Lock()
	defer b.exposures.mu.Unlock()
	for _, e := range b.exposures.all {
		if e.context == c {
			return slices.Clone(e.key)
		}
	}
	return nil
}

// addExposure takes over handle and the caller's retain.
func (c *Context) addExposure(b *Buffer, handle ucx.Exposed) ([]byte, error) {
	e := exposure{context: c, c: handle}
	native, s := c.c.Pack(handle, address.MaxKeySize/2)
	if s != ucx.OK {
		e.end()
		return nil, failure("make key", ucx.Result{Status: s})
	}
	start := uintptr(unsafe.Pointer(unsafe.SliceData(b.mem)))
	e.key = address.SealKey(address.KeyHeader{UCX: ucx.Loaded(), Owner: c.owner, Address: uint64(start), Size: uint64(len(b.mem))}, native)
	b.exposures.mu.Lock()
	defer b.exposures.mu.Unlock()
	b.exposures.all = append(b.exposures.all, e)
	c.exposed.add(b) // if c has closed meanwhile, the exposure ends with b
	return slices.Clone(e.key), nil
}

func (e exposure) end() {
	e.context.c.Unexpose(e.c)
	e.context.release()
}

// unexpose comes when b has been closed and nothing uses it.
func (b *Buffer) unexpose() {
	b.exposures.mu.Lock()
	defer b.exposures.mu.Unlock()
	for _, e := range slices.Backward(b.exposures.all) {
		e.context.exposed.remove(b)
		e.end()
	}
	b.exposures.all = nil
}

// unexposeAll comes after the end of the workers.
func (c *Context) unexposeAll() {
	for _, b := range c.exposed.close() {
		b.unexposeFrom(c)
	}
}

// unexposeFrom leaves the exposure that a shared Buffer lives in.
func (b *Buffer) unexposeFrom(c *Context) {
	b.exposures.mu.Lock()
	defer b.exposures.mu.Unlock()
	c.exposed.remove(b)
	var kept []exposure
	for i, e := range b.exposures.all {
		if e.context != c || b.shared && i == 0 {
			kept = append(kept, e)
		} else {
			e.end()
		}
	}
	b.exposures.all = kept
}
