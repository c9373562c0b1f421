package poolbench

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/bench"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// barrierRounds is enough for two ends that slept to be both polling.
const barrierRounds = 16

// pass is one end's state during a bench.Pass.
type pass struct {
	bench.Pass
	*end
	ctx     context.Context
	payload []byte
	tally   bench.Tally
	// The pattern streams differ by pass and by direction.
	outStream, inStream uint64
}

func (e *end) Drive(ctx context.Context, spec bench.Pass, m *bench.Meter) (bench.Tally, error) {
	e.passes++
	p := &pass{Pass: spec, end: e, ctx: ctx, outStream: 2 * e.passes, inStream: 2*e.passes + 1}
	if spec.Test == bench.Latency {
		return p.run(spec.Size, p.leadBarrier, func() error { return p.ping(m) })
	}
	s := newSource(p)
	return p.run(s.bytes(), p.leadBarrier, func() error { return s.stream(m) })
}

func (e *end) Answer(ctx context.Context, spec bench.Pass, pulse *atomic.Int64) (bench.Tally, error) {
	e.passes++
	p := &pass{Pass: spec, end: e, ctx: ctx, outStream: 2*e.passes + 1, inStream: 2 * e.passes}
	if spec.Test == bench.Latency {
		return p.run(spec.Size, p.followBarrier, func() error { return p.pong(pulse) })
	}
	s := newSink(p)
	return p.run(0, p.followBarrier, func() error { return s.drain(pulse) })
}

// run does the slow bookkeeping before the barrier, so that the first sample
// holds neither that nor the waking of the other end.
func (p *pass) run(sendBytes int, barrier, loop func() error) (_ bench.Tally, err error) {
	if p.payload, err = p.reserve(sendBytes); err != nil {
		return bench.Tally{}, err
	}
	grown, allocs := p.pool.Stats().Grown, bench.Allocs()
	if err = barrier(); err == nil {
		err = loop()
	}
	p.tally.Allocs = bench.Allocs() - allocs
	p.tally.Grown = int64(p.pool.Stats().Grown - grown)
	return p.tally, err
}

func (p *pass) leadBarrier() error   { return barrier(p.signal, p.expect) }
func (p *pass) followBarrier() error { return barrier(p.expect, p.signal) }

func barrier(first, second func(ucp.Tag) error) error {
	for i := range int64(barrierRounds) {
		if err := first(tagOf(kindSync, i)); err != nil {
			return err
		}
		if err := second(tagOf(kindSync, i)); err != nil {
			return err
		}
	}
	return nil
}

// signal sends an empty message.
func (p *pass) signal(t ucp.Tag) error { return p.peer.Send(p.ctx, t, nil) }

// nextSignal receives an empty message.
func (p *pass) nextSignal() (ucp.Tag, error) {
	msg, err := p.pool.Recv(p.ctx)
	if err != nil {
		return 0, err
	}
	t := msg.Tag()
	msg.Release()
	return t, nil
}

func (p *pass) expect(want ucp.Tag) error {
	got, err := p.nextSignal()
	if err == nil && got != want {
		return unexpected(got)
	}
	return err
}

// accept counts message seq and checks its length, and its bytes if asked to.
func (p *pass) accept(data []byte, seq int64) error {
	p.tally.Received++
	if len(data) != p.Size {
		return fmt.Errorf("message %d has %d bytes, not %d", seq, len(data), p.Size)
	}
	if p.Validate {
		if err := bench.NewPattern(p.inStream, seq).Check(data); err != nil {
			return fmt.Errorf("validation failed in message %d: %w", seq, err)
		}
	}
	return nil
}

// acceptLoss counts a truncation in a growing pool and returns the lost
// message's tag. Any other error of a receive ends the run.
func (p *pass) acceptLoss(err error) (ucp.Tag, error) {
	var lost *rxpool.LostError
	if !p.mayLose || !errors.As(err, &lost) || !errors.Is(err, ucp.ErrTruncated) {
		return 0, err
	}
	if kindOf(lost.Tag) != kindData || lost.Size != p.Size {
		return 0, fmt.Errorf("the pool reported the loss of a message that was never sent: %w", err)
	}
	p.tally.Lost++
	return lost.Tag, nil
}

func unexpected(t ucp.Tag) error {
	return fmt.Errorf("unexpected message with tag %#x", uint64(t))
}
