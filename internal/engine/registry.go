package engine

import (
	"maps"
	"slices"
	"sync"
)

// registry lists the memory that a context has registered with UCX, so that the context's
// Close can find it. The registrations themselves are kept with the memory, under a mutex
// that is taken before the registry's.
type registry[T any] struct {
	mu     sync.Mutex
	all    map[*T]struct{}
	closed bool
}

// add does nothing after close, and then reports false.
func (r *registry[T]) add(memory *T) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false
	}
	if r.all == nil {
		r.all = make(map[*T]struct{})
	}
	r.all[memory] = struct{}{}
	return true
}

func (r *registry[T]) remove(memory *T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.all, memory)
}

// close gives what is still listed.
func (r *registry[T]) close() []*T {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	return slices.Collect(maps.Keys(r.all))
}
