// Package recycle hands out buffers of mapped memory and takes them back, because a
// fresh one costs a fault for each page and, on RDMA, a registration.
//
// A buffer that has come back is spare, and keeps its pages. After a while it is
// retired: its pages go back to the system, and so does a slab that has no other use.
package recycle

import (
	"math/bits"
	"slices"
	"sync"
	"time"
)

const (
	// Idle is the least time for which a spare buffer is kept.
	Idle = time.Second
	// Page is the size of the smallest buffer.
	Page = 4 << 10
)

// System is where a Pool's memory comes from.
type System struct {
	// Map maps one buffer, and MapSlab room for several.
	Map, MapSlab func(size int) ([]byte, error)
	// Trim gives pages back and keeps their addresses, and Unmap gives back both.
	Trim, Unmap func([]byte)
}

// Pool is safe from any goroutine. It has a lock of its own, which comes last.
type Pool struct {
	system System
	limit  int

	mu     sync.Mutex
	sizes  [bits.UintSize]shelf // by the power of two that is their size
	spare  int                  // bytes
	sweep  *time.Timer          // nil while nothing is spare
	closed bool
}

// shelf has the buffers of one size.
type shelf struct {
	spare  [][]byte // least recently used first
	unused int      // how many of the first were not used since the last sweep
	slabs
}

// New makes a pool that keeps up to limit bytes spare, or else the last buffer alone.
func New(limit int, system System) *Pool { return &Pool{system: system, limit: limit} }

// Get returns a buffer of the least power of two that holds size and a Page.
func (p *Pool) Get(size int) ([]byte, error) {
	power := bits.Len(uint(max(size, Page) - 1))
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &p.sizes[power]
	last := len(s.spare) - 1
	if last < 0 {
		return s.carve(1<<power, p.system)
	}
	mem := s.spare[last]
	s.spare, s.unused = s.spare[:last], min(s.unused, last)
	p.spare -= len(mem)
	return mem, nil
}

func (p *Pool) shelfOf(mem []byte) *shelf { return &p.sizes[bits.Len(uint(len(mem)-1))] }

// Put takes a buffer from Get back, also after Close.
func (p *Pool) Put(mem []byte) {
	p.mu.Lock()
	if p.closed {
		p.unlockAndRetire([][]byte{mem})
		return
	}
	var surplus [][]byte
	for power := len(p.sizes) - 1; power >= 0 && p.spare+len(mem) > p.limit; power-- {
		for s := &p.sizes[power]; len(s.spare) > 0 && p.spare+len(mem) > p.limit; {
			surplus = p.evict(s, 1, surplus)
		}
	}
	s := p.shelfOf(mem)
	s.spare = append(s.spare, mem)
	p.spare += len(mem)
	if p.sweep == nil {
		p.sweep = time.AfterFunc(Idle, p.retireUnused)
	}
	p.unlockAndRetire(surplus)
}

// evict moves the oldest n buffers of s to the end of surplus.
func (p *Pool) evict(s *shelf, n int, surplus [][]byte) [][]byte {
	for _, mem := range s.spare[:n] {
		p.spare -= len(mem)
	}
	surplus = append(surplus, s.spare[:n]...)
	s.spare, s.unused = slices.Delete(s.spare, 0, n), max(s.unused-n, 0)
	return surplus
}

// unlockAndRetire makes its system calls without the lock, since they may take milliseconds.
func (p *Pool) unlockAndRetire(surplus [][]byte) {
	p.mu.Unlock()
	for _, mem := range surplus {
		p.system.Trim(mem)
		p.mu.Lock()
		unneeded := p.shelfOf(mem).vacate(mem)
		p.mu.Unlock()
		if unneeded != nil {
			p.system.Unmap(unneeded)
		}
	}
}

func (p *Pool) retireUnused() {
	p.mu.Lock()
	var surplus [][]byte
	for i := range p.sizes {
		s := &p.sizes[i]
		surplus = p.evict(s, s.unused, surplus)
		s.unused = len(s.spare)
	}
	if p.spare == 0 {
		p.sweep = nil
	} else {
		p.sweep.Reset(Idle)
	}
	p.unlockAndRetire(surplus)
}

// Close retires the spare buffers, and from then on each that comes back.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	var surplus [][]byte
	for i := range p.sizes {
		surplus = p.evict(&p.sizes[i], len(p.sizes[i].spare), surplus)
	}
	if p.sweep != nil {
		p.sweep.Stop()
	}
	p.unlockAndRetire(surplus)
}
