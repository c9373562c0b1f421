// Package ranks carries rxbench's traffic between the ranks of a job.
package ranks

import (
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contender"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/job"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// readyTag is on the empty message that lets a sender begin.
const readyTag ucp.Tag = 1 << 63

// mesh is one rank's connections to all the others.
type mesh struct {
	job         *job.Job
	setup       harness.Setup
	ucx         *ucp.Context
	data, ready *rxpool.Pool
	peers       []*ucp.Endpoint // by rank; nil for this one
}

// open connects every rank to every other. All must call it.
func open(ctx context.Context, j *job.Job, s harness.Setup) (_ *mesh, err error) {
	m := &mesh{job: j, setup: s, peers: make([]*ucp.Endpoint, j.Size())}
	if m.ucx, err = contender.NewContext(s); err != nil {
		return nil, err
	}
	if err := m.bounded(ctx, m.connect); err != nil {
		return nil, errors.Join(err, m.ucx.Close())
	}
	return m, nil
}

func (m *mesh) connect(ctx context.Context) error {
	worker, err := m.ucx.NewWorker(ucp.WorkerConfig{})
	if err != nil {
		return err
	}
	config := contender.PoolConfig(m.setup)
	config.Filter.Mask, config.Ordered = readyTag, true
	if m.data, err = rxpool.New(worker, config); err != nil {
		return err
	}
	if m.ready, err = rxpool.New(worker, rxpool.Config{Filter: ucp.Exact(readyTag), Mode: rxpool.Grow}); err != nil {
		return err
	}
	peers, err := job.Connect(ctx, m.job, worker, ucp.EndpointConfig{ConnectTimeout: m.setup.Timeout})
	for rank := 0; rank < len(m.peers) && err == nil; rank++ {
		if rank != m.job.Rank() {
			m.peers[rank], err = peers.To(ctx, rank)
		}
	}
	return err
}

// bounded gives a step that waits for other ranks the run's timeout.
func (m *mesh) bounded(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, m.setup.Timeout)
	defer cancel()
	err := step(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("waited %v for the other ranks; if they are only slow, raise --timeout", m.setup.Timeout)
	}
	return err
}

// close ends the mesh after a run that ended with err. After a good one it first
// waits for every rank, since some may still be receiving.
func (m *mesh) close(ctx context.Context, err error) error {
	if err == nil {
		err = m.bounded(ctx, m.job.Fence)
	}
	_ = m.ucx.Close() // whoever closes later finds its endpoints reset, which is no fault
	return err
}
