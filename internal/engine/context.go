package engine

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/room"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Context owns UCX's transports and the background loop of its workers.
type Context struct {
	c      ucx.Context
	loop   *evloop.Loop
	agreed address.Agreed
	once   sync.Once
	loans  loans
	owner  address.Owner // zero without RMA
	users  atomic.Int64  // the Context until Close, and its exposures; the last destroys c
	devices

	// In error mode NONE, UCX cannot cut a send off, so its memory stays
	// registered with the RDMA device. Destroying the context would then abort.
	strandedSends atomic.Bool

	mu      sync.Mutex
	closed  bool
	workers map[*Worker]struct{}
}

// NewContext comes after ucx.Start. It also returns what UCX has logged.
func NewContext(settings ucx.Settings, rma bool) (_ *Context, ucxLog string, err error) {
	const action = "create context"
	if err = RoomForConnections(1); err == nil {
		err = openLog()
	}
	if err != nil {
		return nil, "", systemFailure(action, err)
	}
	defer func() {
		if err != nil {
			closeLog()
		}
	}()
	handle, r := ucx.NewContext(settings, rma)
	if r.Status != ucx.OK {
		return nil, r.Log, failure(action, r)
	}
	loop, err := evloop.New()
	if err != nil {
		handle.Destroy()
		return nil, r.Log, systemFailure(action, err)
	}
	c := &Context{
		c: handle, loop: loop, workers: make(map[*Worker]struct{}),
		loans:  loans{all: make(map[*loan]struct{})},
		agreed: address.ReadAgreed(settings), devices: readDevices(handle.Describe(), settings),
	}
	c.users.Store(1)
	if rma {
		c.owner = address.Owner(rand.Uint64() | 1)
	}
	return c, r.Log, nil
}

// retain keeps UCX's context until release.
func (c *Context) retain() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errContextClosed
	}
	c.users.Add(1)
	return nil
}

func (c *Context) release() {
	if c.users.Add(-1) == 0 && !c.strandedSends.Load() {
		c.c.Destroy()
	}
}

func (c *Context) checkOpen() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errContextClosed
	}
	return nil
}

// createMu keeps two new workers from counting on the same room.
var createMu sync.Mutex

func (c *Context) createWorker() (*ucx.Worker, int, error) {
	createMu.Lock()
	defer createMu.Unlock()
	if err := room.Check(workerNeed, spare); err != nil {
		return nil, 0, systemFailure("create worker", err)
	}
	handle, fd, r := c.c.NewWorker()
	if r.Status != ucx.OK {
		return nil, 0, failure("create worker", r)
	}
	return handle, fd, nil
}

// Close closes the workers, all at once, and then the context.
func (c *Context) Close() (err error) {
	if c.loop == nil {
		return errZeroContext
	}
	c.once.Do(func() {
		c.mu.Lock()
		c.closed = true
		workers := slices.Collect(maps.Keys(c.workers))
		c.mu.Unlock()
		err = errors.Join(closeAll(workers), c.loop.Close())
		c.unpinAll()
		c.unexposeAll()
		c.release()
		closeLog()
	})
	return err
}

// closeAll closes side by side, so that the time limits do not add up.
func closeAll[T interface{ Close() error }](children []T) error {
	results := make(chan error)
	for _, child := range children {
		go func() { results <- child.Close() }()
	}
	errs := make([]error, len(children))
	for i := range errs {
		errs[i] = <-results
	}
	return errors.Join(errs...)
}
