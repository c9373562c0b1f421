package rxpool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
)

// Serve calls h for each message, on up to n goroutines at once, and releases
// the message when h returns. For a loss, h gets the zero Message and the
// *LostError.
//
// Serve returns when every h has: with nil after Drain, and otherwise with the
// first error from h, from ctx or from the pool.
func (p *Pool) Serve(ctx context.Context, n int, h func(Message, error) error) error {
	if n < 1 || n > maxDepth || h == nil {
		return fmt.Errorf("rxpool: Serve needs a handler and 1 to %d goroutines, not %d", maxDepth, n)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		handlers sync.WaitGroup
		once     sync.Once
		first    error
	)
	for range min(n, p.cfg.Depth) {
		handlers.Add(1)
		go func() {
			defer handlers.Done()
			if err := p.serve(ctx, h); err != nil {
				once.Do(func() { first = err })
				stop()
			}
		}()
	}
	handlers.Wait()
	return first
}

func (p *Pool) serve(ctx context.Context, h func(Message, error) error) error {
	for {
		m, err := p.Recv(ctx)
		if err != nil && !errors.As(err, new(*LostError)) {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		err = h(m, err)
		m.Release()
		if err != nil {
			return err
		}
	}
}
