package rxpool

import (
	"fmt"
	"io"

	"github.com/ucxrx/ucxrx/ucp"
)

var errClosed = fmt.Errorf("rxpool: pool is closed: %w", ucp.ErrClosed)

// LostError reports one message that was matched and could not be delivered.
// The pool goes on.
type LostError struct {
	Tag  ucp.Tag
	Size int   // as sent
	Err  error // ucp.ErrTruncated, ucp.ErrPeerGone, or an error that wraps one
}

func (e *LostError) Error() string {
	return fmt.Sprintf("rxpool: lost a message of %d bytes with tag %#x: %v", e.Size, uint64(e.Tag), e.Err)
}

func (e *LostError) Unwrap() error { return e.Err }

// healthy reports that idleError has nothing.
func (p *Pool) healthy() bool {
	return p.state == running && p.lossError == nil && p.pendingError == nil
}

// idleError is what a receive gets instead of waiting, if anything.
func (p *Pool) idleError() error {
	switch {
	case p.state == closed:
		return errClosed
	case p.lossError != nil:
		err := p.lossError
		p.lossError = nil
		return err
	case p.state == draining && p.q.Posted() == 0:
		return io.EOF
	case p.state == running && p.pendingError != nil:
		return p.retry()
	}
	return nil
}

func (p *Pool) noteLoss(err error) {
	p.lossError = err
	p.alert()
}

// explain names the cause of a wait that the caller's own program made hopeless.
func (p *Pool) explain(err error) error {
	switch {
	case p.stats.Held >= p.cfg.Depth:
		return fmt.Errorf("rxpool: all descriptors are held (%d): Release a message, or raise Depth: %w", p.stats.Held, err)
	case p.waitingFor != 0:
		return fmt.Errorf("rxpool: no room for the next message within MaxBytes %d: Release a message, or raise it: %w",
			p.cfg.MaxBytes, err)
	}
	return err
}

// reportLossAndUnlock takes a descriptor whose message is lost. It unlocks, because growing
// runs the user's NextSize.
func (p *Pool) reportLossAndUnlock(d *descriptor) error {
	p.stats.Lost++
	lost := &LostError{Tag: d.tag, Size: d.size, Err: d.err}
	grow, have := p.outgrown(d), p.stats.BufferSize
	if d.size > p.cfg.MaxSize {
		lost.Err = fmt.Errorf("%w: it is over MaxSize %d", ucp.ErrTruncated, p.cfg.MaxSize)
	}
	d.err = nil
	p.recycle(d)
	p.mu.Unlock()
	if grow {
		p.grow(have, lost)
	}
	return lost
}
