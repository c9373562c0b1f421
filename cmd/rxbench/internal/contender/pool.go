package contender

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// pool is ucxrx, through its public API. A message's tag is its size.
type pool struct {
	contest.Entry
	hub    bool
	ctx    context.Context
	cancel context.CancelFunc
	ucx    *ucp.Context
	worker *ucp.Worker
	pool   *rxpool.Pool
	peers  []*ucp.Endpoint
	buffer *ucp.Buffer
	heap   []byte

	sizes    []int
	next     int // index into sizes
	received int64
	window   [contest.Window]ucp.Request
	outgoing [contest.Window]ucp.Outgoing
	incoming [contest.Window]rxpool.Message
}

// pileTag ends a backlog. The pool's filter lets it pass.
const pileTag ucp.Tag = 1 << 63

func openPool(e contest.Entry, seat int) (_ contest.End, err error) {
	p := &pool{Entry: e, hub: seat == contest.Hub, sizes: e.Sizes(seat)}
	p.ctx, p.cancel = contextOf(e)
	if p.ucx, err = ucp.NewContext(ucxConfig(e)); err != nil {
		return nil, err
	}
	if p.worker, err = p.ucx.NewWorker(ucp.WorkerConfig{}); err != nil {
		return nil, err
	}
	if p.pool, err = rxpool.New(p.worker, poolConfig(e)); err != nil {
		return nil, err
	}
	largest := 1
	if !p.hub || e.Test == contest.PingPong {
		largest = max(slices.Max(p.sizes), 1)
	}
	if p.buffer, err = p.ucx.NewBuffer(largest); err != nil {
		return nil, err
	}
	// Unwritten pages are all one page of zeros, which would flatter large sizes.
	p.heap = bytes.Repeat([]byte{1}, largest)
	copy(p.buffer.Bytes(), p.heap)
	return p, nil
}

func poolConfig(e contest.Entry) rxpool.Config {
	config := rxpool.Config{Depth: e.Depth}
	switch e.Contender {
	case contest.Grow:
		config.Mode = rxpool.Grow
	case contest.Fixed:
		config.Mode, config.InitialSize = rxpool.Grow, e.Size
	case contest.Probe:
		config.Mode = rxpool.Probe
	}
	if e.Backlog > 0 {
		config.Filter.Mask = pileTag
	}
	return config
}

func (p *pool) Address() []byte { return p.worker.Address() }

func (p *pool) Connect(addresses [][]byte) error {
	for _, address := range addresses {
		peer, err := p.worker.Connect(address, ucp.EndpointConfig{})
		if err != nil {
			return err
		}
		p.peers = append(p.peers, peer)
	}
	return nil
}

func (p *pool) Totals() contest.Totals {
	stats := p.pool.Stats()
	return contest.Totals{Bytes: p.received, Lost: int64(stats.Lost), PoolPeak: int64(stats.PeakResidentBytes)}
}

func (p *pool) Close() error {
	p.cancel()
	return errors.Join(p.ucx.Close(), p.buffer.Close())
}
