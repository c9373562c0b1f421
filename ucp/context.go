package ucp

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ucxrx/ucxrx/internal/evloop"
)

// Context owns UCX's transports and the background loop of its workers. Most
// programs need one.
type Context struct {
	c        cContext
	loop     *evloop.Loop
	agreed   agreed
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

// setupMu serializes UCX's reading of its settings, whose tables are global.
var setupMu sync.Mutex

// NewContext opens the transports that cfg selects.
func NewContext(cfg Config) (*Context, error) {
	if err := checkVersion(); err != nil {
		return nil, err
	}
	if err := openLog(); err != nil {
		return nil, setupError("create context", err, "")
	}
	c := &Context{workers: make(map[*Worker]struct{})}
	if err := c.open(cfg); err != nil {
		closeLog()
		return nil, err
	}
	return c, nil
}

func (c *Context) open(cfg Config) error {
	setupMu.Lock()
	defer setupMu.Unlock()
	cLoadModules()
	settings, err := cfg.resolve()
	if err != nil {
		return err
	}
	handle, said, s := cContextCreate(settings)
	if s != statusOK {
		return setupError("create context", s, said)
	}
	if cfg.namesMissing(said) {
		err = errors.New("a transport or device is missing")
	} else {
		c.loop, err = evloop.New()
	}
	if err != nil {
		cContextDestroy(handle)
		return setupError("create context", err, said)
	}
	c.c, c.agreed = handle, readAgreed(settings)
	described := cDescribeContext(handle)
	c.hasShm = strings.Contains(described, "sysv/") || strings.Contains(described, "posix/")
	c.hasVerbs = strings.Contains(described, "_verbs/")
	return nil
}

// namesMissing reports whether UCX went on without something that cfg names.
func (cfg Config) namesMissing(said string) bool {
	for warning := range strings.SplitSeq(said, "; ") {
		if strings.Contains(warning, " not available") &&
			(len(cfg.Transports) > 0 && strings.HasPrefix(warning, "transport") ||
				len(cfg.Devices) > 0 && strings.HasPrefix(warning, "network device")) {
			return true
		}
	}
	return false
}

// Close closes the workers, all at once, and then the context. Buffers and
// held messages stay valid. Later calls wait for the first and return nil.
func (c *Context) Close() (err error) {
	c.once.Do(func() {
		c.mu.Lock()
		c.closed = true
		workers := slices.Collect(maps.Keys(c.workers))
		c.mu.Unlock()
		err = errors.Join(closeAll(workers), c.loop.Close())
		if !c.strandedSends.Load() {
			cContextDestroy(c.c)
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
