package contender

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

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
	harness.Setup
	life context.Context // ends with the session, or when an endpoint fails
	fail context.CancelCauseFunc
	ctx  context.Context // for calls

	ucx     *ucp.Context
	worker  *ucp.Worker
	rx      *rxpool.Pool
	peers   []*ucp.Endpoint
	buffer  *ucp.Buffer
	payload []byte // the buffer's bytes, or a slice where the Source asks for one
	header  [harness.HeaderSize]byte
	passes  uint64
}

func openPool(ctx context.Context, s harness.Setup) (_ harness.End, err error) {
	p := &pool{Setup: s}
	if p.ucx, err = ucp.NewContext(UCXConfig(s)); err != nil {
		return nil, fmt.Errorf("start UCX with transport %s: %w", s.Transport, err)
	}
	if p.worker, err = p.ucx.NewWorker(ucp.WorkerConfig{}); err == nil {
		p.rx, err = rxpool.New(p.worker, PoolConfig(s))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start UCX with transport %s: %w", s.Transport, err), p.Close())
	}
	p.life, p.fail = context.WithCancelCause(ctx)
	p.ctx = callContext(p.life, s, p.ucx)
	return p, nil
}

func (p *pool) Address() []byte { return p.worker.Address() }

func (p *pool) Connect(addresses [][]byte) error {
	for _, address := range addresses {
		peer, err := p.worker.Connect(address, ucp.EndpointConfig{})
		if err != nil {
			return err
		}
		p.peers = append(p.peers, peer)
		go func() { // a receive would not notice
			<-peer.Done()
			p.fail(fmt.Errorf("the connection to the peer failed: %w", peer.Err()))
		}()
	}
	return nil
}

func (p *pool) Run(spec harness.Pass, m *harness.Meter) (harness.Tally, error) {
	p.passes++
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
	if err != nil {
		err = cmp.Or(context.Cause(p.life), err)
	}
	after, t := p.rx.Stats(), pass.tally
	t.Grown, t.PoolPeak = int64(after.Grown-before.Grown), int64(after.PeakResidentBytes)
	t.Transports = p.peers[0].Transports()
	return t, err
}

// reserve makes the payload at least size bytes long.
func (p *pool) reserve(size int) error {
	if p.buffer != nil && len(p.payload) >= size {
		return nil
	}
	larger, err := p.ucx.NewBuffer(max(size, 1))
	if err != nil {
		return err
	}
	// Unwritten pages all map to the kernel's one page of zeros, which would
	// stay in the cache and flatter large sizes.
	harness.NewPattern(0, 0).Fill(larger.Bytes())
	err = p.closeBuffer()
	p.buffer, p.payload = larger, larger.Bytes()
	if p.Source != "" && p.Source != harness.Buffer {
		p.payload = bytes.Clone(p.payload)
	}
	return err
}

func (p *pool) closeBuffer() error {
	if p.buffer == nil {
		return nil
	}
	return p.buffer.Close()
}

// Close closes the buffer last, since a failed pass may have left sends that read it.
func (p *pool) Close() error { return errors.Join(p.ucx.Close(), p.closeBuffer()) }
