package engine

import (
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// cacheIdle is the least time for which a Cache keeps an unused buffer.
const cacheIdle = time.Second

// Cache recycles mapped buffers, because a fresh one costs a page fault for each
// page and, on RDMA, a registration. It has a lock of its own, which comes last.
type Cache struct {
	limit int

	mu      sync.Mutex
	shelves [bits.UintSize]shelf // by the power of two that is their size
	bytes   int
	sweep   *time.Timer // nil while it is empty
	closed  bool
}

type shelf struct {
	spare  [][]byte // least recently used first
	unused int      // how many of the first were not used since the last sweep
}

// NewCache keeps spare buffers of up to limit bytes in all, or else the last one alone.
func NewCache(limit int) *Cache { return &Cache{limit: limit} }

// Get returns a buffer of the least power of two that holds size.
func (c *Cache) Get(size int) ([]byte, error) {
	class := bits.Len(uint(size - 1))
	c.mu.Lock()
	s := &c.shelves[class]
	last := len(s.spare) - 1
	if last < 0 {
		c.mu.Unlock()
		return Map(1 << class)
	}
	defer c.mu.Unlock()
	mem := s.spare[last]
	s.spare, s.unused = s.spare[:last], min(s.unused, last)
	c.bytes -= len(mem)
	return mem, nil
}

// Put takes a buffer from Get back, also after Close.
func (c *Cache) Put(mem []byte) {
	c.mu.Lock()
	if c.closed {
		c.unlockAndUnmap([][]byte{mem})
		return
	}
	var surplus [][]byte
	for class := len(c.shelves) - 1; class >= 0 && c.bytes+len(mem) > c.limit; class-- {
		for s := &c.shelves[class]; len(s.spare) > 0 && c.bytes+len(mem) > c.limit; {
			surplus = c.evict(s, 1, surplus)
		}
	}
	s := &c.shelves[bits.Len(uint(len(mem)-1))]
	s.spare = append(s.spare, mem)
	c.bytes += len(mem)
	if c.sweep == nil {
		c.sweep = time.AfterFunc(cacheIdle, c.dropUnused)
	}
	c.unlockAndUnmap(surplus)
}

// evict moves the oldest n buffers of s to the end of surplus.
func (c *Cache) evict(s *shelf, n int, surplus [][]byte) [][]byte {
	for _, mem := range s.spare[:n] {
		c.bytes -= len(mem)
	}
	surplus = append(surplus, s.spare[:n]...)
	s.spare, s.unused = slices.Delete(s.spare, 0, n), max(s.unused-n, 0)
	return surplus
}

func (c *Cache) unlockAndUnmap(surplus [][]byte) {
	c.mu.Unlock()
	for _, mem := range surplus {
		ucx.Unmap(mem)
	}
}

func (c *Cache) dropUnused() {
	c.mu.Lock()
	var surplus [][]byte
	for i := range c.shelves {
		s := &c.shelves[i]
		surplus = c.evict(s, s.unused, surplus)
		s.unused = len(s.spare)
	}
	if c.bytes == 0 {
		c.sweep = nil
	} else {
		c.sweep.Reset(cacheIdle)
	}
	c.unlockAndUnmap(surplus)
}

// Close unmaps the spare buffers.
func (c *Cache) Close() {
	c.mu.Lock()
	c.closed = true
	var surplus [][]byte
	for i := range c.shelves {
		surplus = c.evict(&c.shelves[i], len(c.shelves[i].spare), surplus)
	}
	if c.sweep != nil {
		c.sweep.Stop()
	}
	c.unlockAndUnmap(surplus)
}
