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
	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
)

// Context owns UCX's transports and the background loop of its workers.
type Context struct {
	c      ucx.Context
	loop   *evloop.Loop
	agreed address.Agreed
	once   sync.Once
	owner  address.Owner // zero without RMA
	users  atomic.Int64  // the Context until Close, and its exposures; the last destroys c
	reach
	warnings []string

	loans   registry[loan]   // the borrowed memory that it has pinned
	exposed registry[Buffer] // being listed keeps a Buffer from the garbage collector while peers may write it

	nativePeers bool
	ports       address.Ports

	// In error mode NONE, UCX cannot cut a send off, so its memory stays
	// registered with the RDMA device. Destroying the context would then abort.
	strandedSends atomic.Bool

	mu      sync.Mutex
	closed  bool
	workers map[*Worker]struct{}
}

// Config is ucp's, with its settings resolved.
type Config struct {
	Settings         ucx.Settings
	Transports       tuning.Transports
	Devices          Devices
	RMA, NativePeers bool
}

// NewContext comes after ucx.Start. It also returns what UCX has logged.
func NewContext(cfg Config) (_ *Context, ucxLog string, err error) {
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
	handle, r := ucx.NewContext(cfg.Settings, cfg.Devices.view, cfg.RMA)
	if r.Status != ucx.OK {
		return nil, r.Log, failure(action, r)
	}
	c := &Context{
		c: handle, nativePeers: cfg.NativePeers, workers: make(map[*Worker]struct{}),
		agreed: address.ReadAgreed(cfg.Settings), reach: readReach(handle.Describe(), cfg),
	}
	if c.ports, err = c.choosePorts(); err == nil {
		c.loop, err = evloop.New()
	}
	if err != nil {
		handle.Destroy()
		return nil, r.Log, systemFailure(action, err)
	}
	c.users.Store(1)
	if cfg.RMA {
		c.owner = address.Owner(rand.Uint64() | 1)
	}
	c.Warn(c.cardWarnings()...)
	return c, r.Log, nil
}

// Warn logs what a new context does otherwise than its user may expect.
func (c *Context) Warn(warnings ...string) {
	c.warnings = append(c.warnings, warnings...)
	for _, warning := range warnings {
		logWarning(warning)
	}
}

// errNoGuard refuses TCP ports that would be open although nobody has asked for that.
var errNoGuard = errors.New("TCP is refused, since the guard of its ports does not work with this UCX, as with a static one: " +
	"leave tcp out of Config.Transports, or set Config.NativePeers to open the ports to all who can reach them")

func (c *Context) choosePorts() (address.Ports, error) {
	switch {
	case !c.hasTCP:
		return address.NoPorts, nil
	case c.nativePeers || !ucxfix.Enabled():
		return address.OpenPorts, nil
	case guards(c.nativePeers):
		return address.GuardedPorts, nil
	default:
		return 0, errNoGuard
	}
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

func (c *Context) createWorker(cfg ucx.WorkerConfig) (*ucx.Worker, int, error) {
	createMu.Lock()
	defer createMu.Unlock()
	if err := room.Check(workerNeed, room.Spare); err != nil {
		return nil, 0, systemFailure("create worker", err)
	}
	handle, fd, r := c.c.NewWorker(cfg)
	if r.Status == ucx.Unguarded {
		return nil, 0, systemFailure("create worker", errNoGuard)
	}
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
