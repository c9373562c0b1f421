package job

import (
	"context"
	"fmt"
	"sync"
)

// Worker is what Connect needs of a *ucp.Worker, without importing it: A is its
// address, C an endpoint's config and E an endpoint.
type Worker[A ~[]byte, C, E any] interface {
	Address() A
	Connect(A, C) (E, error)
}

// Peers has an endpoint for each rank, made on first use. They close with the worker.
type Peers[E any] struct {
	job     *Job
	mesh    string
	connect func([]byte) (E, error)

	mu        sync.Mutex
	endpoints map[int]E
}

// Connect publishes w's address and waits, in a Fence, until every rank has.
// All ranks must call it, and in the same order if they call it again.
func Connect[A ~[]byte, C, E any](ctx context.Context, j *Job, w Worker[A, C, E], cfg C) (*Peers[E], error) {
	p := &Peers[E]{
		job:       j,
		mesh:      fmt.Sprint(j.meshes.Add(1)),
		connect:   func(address []byte) (E, error) { return w.Connect(address, cfg) },
		endpoints: make(map[int]E),
	}
	if err := j.put(ctx, p.key(j.rank), w.Address()); err != nil {
		return nil, err
	}
	if err := j.Fence(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Peers[E]) key(rank int) string { return hashKey("mesh %d %s", rank, p.mesh) }

// To returns the endpoint to a rank. The first call for each asks the launcher
// for the address, so the Job must still be open, and not in a Fence.
func (p *Peers[E]) To(ctx context.Context, rank int) (endpoint E, err error) {
	p.mu.Lock()
	endpoint, ok := p.endpoints[rank]
	p.mu.Unlock()
	if ok {
		return endpoint, nil
	}
	address, err := p.job.get(ctx, rank, p.key(rank))
	p.mu.Lock()
	defer p.mu.Unlock()
	if endpoint, ok = p.endpoints[rank]; ok { // another goroutine was first
		return endpoint, nil
	}
	if err == nil {
		endpoint, err = p.connect(address)
	}
	if err != nil {
		return endpoint, fmt.Errorf("connect to rank %d: %w", rank, err)
	}
	p.endpoints[rank] = endpoint
	return endpoint, nil
}
