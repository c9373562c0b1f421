package engine

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Context owns UCX's transports and the background loop of its workers.
type Context struct {
	c        ucx.Context
	loop     *evloop.Loop
	agreed   address.Agreed
	hasShm   bool
	hasVerbs bool
	once     sync.Once

	// In error mode NONE, UCX cannot cut a send off, so its memory stays
	// registered with the RDMA device. Destroying the context would then abort.
	strandedSends atomic.Bool

	mu      sync.Mutex
	closed  bool
	workers map[*Worker]struct{}
}

// NewContext comes after ucx.Start. It also returns UCX's warnings.
func NewContext(settings ucx.Settings) (_ *Context, ucxLog string, err error) {
	if err = openLog(); err != nil {
		return nil, "", err
	}
	defer func() {
		if err != nil {
			closeLog()
		}
	}()
	handle, r := ucx.NewContext(settings)
	if r.Status != ucx.OK {
		return nil, r.Log, r.Status
	}
	loop, err := evloop.New()
	if err != nil {
		handle.Destroy()
		return nil, r.Log, err
	}
	described := handle.Describe()
	return &Context{
		c: handle, loop: loop, agreed: address.ReadAgreed(settings), workers: make(map[*Worker]struct{}),
		hasShm:   strings.Contains(described, "sysv/") || strings.Contains(described, "posix/"),
		hasVerbs: strings.Contains(described, "_verbs/"),
	}, r.Log, nil
}

// createMu keeps two new workers from counting on the same free descriptors.
var createMu sync.Mutex

func (c *Context) createWorker() (*ucx.Worker, int, error) {
	createMu.Lock()
	defer createMu.Unlock()
	if err := checkDescriptors(workerDescriptors); err != nil {
		return nil, 0, SetupError("create worker", err, "")
	}
	handle, fd, r := c.c.NewWorker()
	if r.Status != ucx.OK {
		return nil, 0, SetupError("create worker", r.Status, r.Log)
	}
	return handle, fd, nil
}

// workerDescriptors is enough for a worker on a few devices. UCX aborts if it
// runs out at the wrong step.
const workerDescriptors = 24

func checkDescriptors(n int) error {
	for range n {
		fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
	}
	return nil
}

// Close closes the workers, all at once, and then the context.
func (c *Context) Close() (err error) {
	c.once.Do(func() {
		c.mu.Lock()
		c.closed = true
		workers := slices.Collect(maps.Keys(c.workers))
		c.mu.Unlock()
		err = errors.Join(closeAll(workers), c.loop.Close())
		if !c.strandedSends.Load() {
			c.c.Destroy()
		}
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
