//go:build ucxrx_pmix

package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ucxrx/ucxrx/internal/pmix"
)

// takenVar names the rank that has joined. Its children inherit all that PMIx
// asks of a rank, and the launcher would let them speak for it.
const takenVar = "UCXRX_PMIX_RANK_TAKEN"

// pmixClient is a launcher that speaks PMIx. A call of libpmix cannot be
// interrupted, so each runs on a goroutine, which a context's end leaves behind.
// The next call waits for it.
type pmixClient struct {
	lib  *pmix.Client
	life context.Context // its cause is why the connection ended
	kill context.CancelCauseFunc

	running <-chan error      // the result of a call that nobody has seen end
	inFence bool              // that call is a fence
	unsent  map[string][]byte // put since the last fence, each behind its format
	fences  uint64            // how many have begun; only the running call uses it
}

func openPMIx(ctx context.Context) (l launcher, rank, size int, err error) {
	self := os.Getenv("PMIX_NAMESPACE") + "/" + os.Getenv("PMIX_RANK")
	if os.Getenv(takenVar) == self {
		return nil, 0, 0, errors.New("job: a parent process has joined as this rank: " +
			"to run alone, a rank's children must unset the launcher's variables, such as PMIX_RANK and OMPI_COMM_WORLD_SIZE")
	}
	if joined.Swap(true) {
		return nil, 0, 0, errJoined
	}
	if err := os.Setenv(takenVar, self); err != nil {
		return nil, 0, 0, fmt.Errorf("job: %w", err)
	}
	c := &pmixClient{unsent: make(map[string][]byte)}
	c.life, c.kill = context.WithCancelCause(context.Background())
	err = c.call(ctx, func() (err error) {
		c.lib, err = pmix.Init()
		if err != nil {
			return fmt.Errorf("%w; PMIX_NAMESPACE and PMIX_RANK must come from a launcher that is running", explain("join", err))
		}
		return announce(c.lib)
	})
	if err != nil {
		return nil, 0, 0, c.end(err)
	}
	return c, c.lib.Rank, c.lib.Size, nil
}

// explain gives an error of libpmix this package's meaning.
func explain(action string, err error) error {
	var status pmix.Status
	switch {
	case err == nil:
		return nil
	case errors.Is(err, pmix.ErrValue):
		return fmt.Errorf("job: %w: %w", ErrProtocol, err)
	case errors.As(err, &status) && status.Disconnected():
		return launcherGone(err)
	}
	return fmt.Errorf("job: the launcher refused to %s (%w)", action, err)
}

func (c *pmixClient) end(cause error) error {
	c.kill(cause)
	return c.ended()
}

func (c *pmixClient) ended() error { return context.Cause(c.life) }

func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// start begins a call once the last one, if it was abandoned, has ended.
func (c *pmixClient) start(ctx context.Context, call func() error) error {
	if c.running != nil {
		if err := c.wait(ctx); err != nil {
			return err
		}
	}
	if err := cmp.Or(c.ended(), ctx.Err()); err != nil {
		return err
	}
	c.running = inBackground(call)
	return nil
}

// wait ends the connection if the call fails: libpmix promises nothing after that.
func (c *pmixClient) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.life.Done():
		return c.ended()
	case err := <-c.running:
		c.running, c.inFence = nil, false
		if err != nil {
			return c.end(err)
		}
		return nil
	}
}

func (c *pmixClient) call(ctx context.Context, call func() error) error {
	if err := c.start(ctx, call); err != nil {
		return err
	}
	return c.wait(ctx)
}

// put leaves libpmix to the next fence, before which nobody may see the value.
func (c *pmixClient) put(_ context.Context, key string, value []byte) (stored bool, err error) {
	c.unsent[key] = slices.Concat([]byte{storeFormat}, value)
	return true, nil
}

func (c *pmixClient) get(ctx context.Context, rank int, key string) ([]byte, error) {
	var value []byte
	err := c.call(ctx, func() (err error) {
		value, err = c.lib.Get(rank, key, 1+maxValue)
		switch {
		case errors.Is(err, pmix.ErrNotFound):
			return nil
		case err == nil && (len(value) == 0 || value[0] != storeFormat):
			return fmt.Errorf("job: %w: a value came back changed, or from a newer ucxrx", ErrProtocol)
		}
		return explain("get a value", err)
	})
	switch {
	case err != nil:
		return nil, err
	case value == nil:
		return nil, errNotFound
	}
	return value[1:], nil
}

func (c *pmixClient) fencing() bool { return c.inFence }

func (c *pmixClient) fence(ctx context.Context) error {
	if !c.inFence {
		values := c.unsent
		if err := c.start(ctx, func() error { return c.publish(values) }); err != nil {
			return err
		}
		c.unsent, c.inFence = make(map[string][]byte), true
	}
	return c.wait(ctx)
}

func (c *pmixClient) publish(values map[string][]byte) error {
	for key, value := range values {
		if err := c.lib.Put(key, value); err != nil {
			return explain("store a value", err)
		}
	}
	c.fences++
	return pmixFence{c.lib, c.fences}.run()
}

func (c *pmixClient) abort(status int) error {
	select {
	case err := <-inBackground(func() error { return c.lib.Abort(status) }):
		return explain("abort", err)
	case <-time.After(closeTime):
		return fmt.Errorf("job: abort: the launcher has not answered in %v: exit, which also ends the job", closeTime)
	}
}

func (c *pmixClient) finalize(ctx context.Context) error {
	return c.call(ctx, func() error { return explain("close", c.lib.Finalize()) })
}
