package ucp

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// maxStages is how many copies' buffers a worker keeps for reuse.
	maxStages = 8
	// stageIdle is the least time for which it keeps an unused one.
	stageIdle = time.Second
)

// stageCache recycles the buffers that large slices are copied to, because a
// fresh mapping costs a page fault for each page and, on RDMA, a registration.
type stageCache struct {
	free   []*Buffer // least recently used first
	unused int       // how many of the first were not used since the last sweep
	sweep  *time.Timer
}

// stage returns a buffer that starts with a copy of p. It drops the lock.
func (w *Worker) stage(p []byte) (b *Buffer, err error) {
	size := 1 << bits.Len(uint(len(p)-1))
	b = w.stages.take(size)
	w.mu.Unlock()
	defer w.mu.Lock()
	if b == nil {
		if b, err = newBuffer(size); err != nil {
			return nil, err
		}
	}
	copy(b.mem, p)
	return b, nil
}

func (s *stageCache) take(size int) *Buffer {
	for i, b := range slices.Backward(s.free) {
		if len(b.mem) == size {
			s.free = slices.Delete(s.free, i, i+1)
			if i < s.unused {
				s.unused--
			}
			return b
		}
	}
	return nil
}

func (s *stageCache) put(w *Worker, b *Buffer) {
	s.free = append(s.free, b)
	switch {
	case w.c == nil:
		s.clear()
	case len(s.free) > maxStages:
		s.drop(1)
	case s.sweep == nil:
		s.sweep = time.AfterFunc(stageIdle, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			s.drop(s.unused)
			if s.unused = len(s.free); s.unused == 0 {
				s.sweep = nil
			} else {
				s.sweep.Reset(stageIdle)
			}
		})
	}
}

func (s *stageCache) drop(n int) {
	for _, b := range s.free[:n] {
		cUnmap(b.mem)
	}
	s.free, s.unused = slices.Delete(s.free, 0, n), max(s.unused-n, 0)
}

func (s *stageCache) clear() {
	s.drop(len(s.free))
	if s.sweep != nil {
		s.sweep.Stop()
	}
}
