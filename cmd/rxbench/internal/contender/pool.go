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
	config := rxpool.Config{Depth: s.Depth, MaxSize: max(s.Largest, poolMaxSize)}
	switch s.Contender {
	case harness.Grow:
		config.Mode = rxpool.Grow
	case harness.Fixed:
		config.Mode, config.InitialSize = rxpool.Grow, s.Largest
	case harness.Probe:
		config.Mode = rxpool.Probe
	}
	if s.Backlog > 0 {
		config.Filter.Mask = pileTag
	}
	return config
}

// pool sends with ucp and receives with rxpool, through their public API.
type pool struct {
	station
	rx     *rxpool.Pool
	header [harness.HeaderSize]byte
}

func openPool(ctx context.Context, s harness.Setup) (harness.End, error) {
	p := new(pool)
	return p, p.open(ctx, s, UCXConfig(s))
}

func (p *pool) open(ctx context.Context, s harness.Setup, config ucp.Config) (err error) {
	if err := p.station.open(ctx, s, config, ucp.WorkerConfig{}); err != nil {
		return err
	}
	p.rx, err = rxpool.New(p.worker, PoolConfig(s))
	if err != nil {
		return errors.Join(startError(s, err), p.Close())
	}
	return nil
}

func (p *pool) Run(spec harness.Pass, m *harness.Meter) (harness.Tally, error) {
	pass := newPass(p, spec, m)
	loop, sendBytes := pass.ping, spec.Size
	switch spec.Role {
	case harness.Pong:
		loop = pass.pong
	case harness.Pour:
		source := newSource(pass)
		loop, sendBytes = source.pour, source.bytes()
	case harness.Drain:
		loop, sendBytes = newSink(pass).drain, 0
	}
	if err := p.reserve(sendBytes); err != nil {
		return harness.Tally{}, err
	}
	before := p.rx.Stats()
	err := m.Time(pass.meet, loop)
	after := p.rx.Stats()
	pass.tally.Grown, pass.tally.PoolPeak = int64(after.Grown-before.Grown), int64(after.PeakResidentBytes)
	return p.outcome(pass.tally, err)
}
