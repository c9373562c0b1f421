package contender

import (
	"context"
	"errors"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// poolMaxSize is rxpool's default, kept unless a run needs more.
const poolMaxSize = 64 << 20

// PoolConfig has the mode of s, and room for its largest message.
func PoolConfig(s harness.Setup) rxpool.Config {
	config := rxpool.Config{MaxSize: max(s.Largest, poolMaxSize)}
	switch s.Contender {
	case harness.Grow:
		config.Mode = rxpool.Grow
	case harness.Fixed:
		config.Mode, config.InitialSize = rxpool.Grow, s.Largest
	case harness.Probe:
		config.Mode = rxpool.Probe
	}
	return config
}

// Truncation is the loss that err reports, if the mode of s allows it, or else nil.
func Truncation(s harness.Setup, err error) (lost *rxpool.LostError) {
	if s.Contender == harness.Grow && errors.Is(err, ucp.ErrTruncated) {
		errors.As(err, &lost)
	}
	return lost
}

// pool carries tagged messages: it sends with ucp and receives with rxpool, through their public API.
type pool struct {
	station
	rx      *rxpool.Pool
	batched bool // whether this pass receives with RecvBatch
	batch   [batchSize]rxpool.Message
	at, end int // the message of batch that next gave last, and how many it holds
}

func openPool(ctx context.Context, s harness.Setup) (harness.End, error) {
	p := new(pool)
	return p, p.open(ctx, s)
}

func (p *pool) open(ctx context.Context, s harness.Setup) (err error) {
	if err := p.station.open(ctx, s, p); err != nil {
		return err
	}
	if p.rx, err = rxpool.New(p.worker, PoolConfig(s)); err != nil {
		return errors.Join(err, p.Close())
	}
	return nil
}

func (p *pool) Run(spec harness.Pass, m *harness.Meter) (harness.Tally, error) {
	p.batched = spec.Role == harness.Drain && (p.Source == "" || p.Source == harness.Batch)
	before := p.rx.Stats()
	tally, err := p.station.Run(spec, m)
	after := p.rx.Stats()
	tally.Grown, tally.PoolPeak = int64(after.Grown-before.Grown), int64(after.PeakResidentBytes)
	return tally, err
}

func (p *pool) send(to *ucp.Endpoint, t ucp.Tag, data []byte) error { return to.Send(p.ctx, t, data) }

func (p *pool) start(t ucp.Tag, offset, size int) (ucp.Request, error) {
	return p.peers[0].StartSend(t, p.buffer, offset, size)
}

func (p *pool) next() (_ ucp.Tag, _ []byte, err error) {
	p.at++
	if p.at >= p.end {
		rxpool.ReleaseBatch(p.batch[:p.end])
		p.at, p.end = 0, 0
		if p.batched {
			p.end, err = p.rx.RecvBatch(p.ctx, p.batch[:])
		} else if p.batch[0], err = p.rx.Recv(p.ctx); err == nil {
			p.end = 1
		}
	}
	if err != nil {
		return 0, nil, err
	}
	return p.batch[p.at].Tag(), p.batch[p.at].Bytes(), nil
}

func (p *pool) Close() error {
	rxpool.ReleaseBatch(p.batch[:p.end])
	return p.station.Close()
}
