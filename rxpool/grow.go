package rxpool

import (
	"errors"
	"fmt"
	"math"

	"github.com/ucxrx/ucxrx/ucp"
)

// Reserve and Grow are one mechanism: Depth descriptors of BufferSize. Reserve
// merely starts at MaxSize.

// hotBytes bounds the memory that messages cycle through. Going round 32
// buffers of 1 MiB takes 1.6 times as long as reusing one that is in cache.
const hotBytes = 128 << 10

// setWindow posts fewer receives ahead as messages get larger. The other
// descriptors are posted as soon as a message waits for one.
func (p *Pool) setWindow(size int) {
	n := min(max(hotBytes/max(size, 1), 1), p.cfg.Depth)
	p.windowFrom, p.windowTo = hotBytes/(n+1)+1, hotBytes/n
	if n == p.cfg.Depth {
		p.windowFrom = 0
	}
	if n == 1 {
		p.windowTo = math.MaxInt
	}
	if p.state != running {
		return
	}
	p.q.SetWindow(n)
	if p.q.Posted() > 4*n {
		p.q.Withdraw() // or messages would go round all the cold buffers first
	}
}

// replenish brings the descriptors in use up to Depth.
func (p *Pool) replenish() {
	if p.growing > 0 || p.state != running {
		return
	}
	p.offerSize = p.stats.BufferSize
	for p.inUse < p.depth() {
		d, err := p.newDescriptor(p.offerSize)
		if err != nil {
			p.noteShortage(err)
			return
		}
		p.inUse++
		p.q.Offer(d.slot)
	}
}

func (p *Pool) noteShortage(err error) {
	if err != nil {
		p.pendingError = fmt.Errorf("rxpool: no memory for %d buffers of %d bytes: "+
			"lower Depth or MaxSize, or use mode Probe: %w", p.cfg.Depth, p.offerSize, err)
		p.alert()
	}
}

// retry returns the error that kept the pool from making a descriptor, unless
// it is over or the pool can do with those it has.
func (p *Pool) retry() error {
	p.pendingError = nil
	p.restock()
	err := p.pendingError
	if p.cfg.Mode != Probe && p.inUse > 0 {
		p.pendingError = nil // reported once
	}
	return err
}

func (p *Pool) restock() {
	switch {
	case p.depth() <= 0:
		p.pendingError = errAllStuck
		p.alert()
	case p.cfg.Mode == Probe:
		p.fit()
	default:
		p.replenish()
	}
}

// outgrown reports whether d's message was lost for a size that the pool may grow to.
func (p *Pool) outgrown(d *descriptor) bool {
	return p.cfg.Mode == Grow && d.size <= p.cfg.MaxSize && errors.Is(d.err, ucp.ErrTruncated)
}

// stopForGrowth cancels the short receives at once, so that further large
// messages wait unharmed in UCX until a receiver has called NextSize. One that
// a message has matched is not cancelled, and completes as usual.
func (p *Pool) stopForGrowth() {
	p.growing++
	p.offerSize = 0
	for _, d := range p.withdraw() {
		p.recycle(d)
	}
}

// grow runs without the lock, and posts again even if NextSize panics.
func (p *Pool) grow(have int, lost *LostError) {
	size := powerOfTwo(lost.Size)
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if lost.Size > p.stats.BufferSize {
			p.stats.BufferSize = min(size, p.cfg.MaxSize)
			p.stats.Grown++
		}
		p.growing--
		p.replenish()
	}()
	if lost.Size <= have {
		return // the pool has grown since
	}
	if next := p.cfg.NextSize(have, lost.Size); next >= lost.Size {
		size = next
	} else {
		lost.Err = fmt.Errorf("%w; NextSize(%d, %d) returned %d, and must return at least need: grew to %d instead",
			lost.Err, have, lost.Size, next, min(size, p.cfg.MaxSize))
	}
}
