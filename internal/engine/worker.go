package engine

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/lifeline"
	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/silence"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// stageBytes bounds the spare buffers that a worker keeps for copies of large slices.
const stageBytes = 256 << 20

// Worker is a UCX worker, and everything that runs on it.
type Worker struct {
	// mu guards the fields up to the blank line below.
	mu wait.Mutex
	c  *ucx.Worker // nil once destroyed
	waiting
	membership
	background
	helper
	closing      bool
	ops          opTable
	queues       []*Queue
	listeners    []*Listener
	endpoints    map[uint64]*Endpoint // by serial
	remotes      map[*Remote]struct{}
	inbox        *inbox // or nil
	batch        []ucx.Batched
	wedge        wedge
	repairs      repairs
	sockets      sockets
	losses       losses
	afterDestroy []func()

	context    *Context
	header     address.Header
	address    address.Body
	lifeline   *lifeline.Lifeline
	confinedTo []netip.Addr // those of the context's devices; none if it has all
	anchored   bool
	maxBacklog int
	repairable bool
	ignorePIDs bool
	stages     *recycle.Pool
	once       sync.Once
}

// WorkerConfig is ucp's, with the defaults filled in, and what only link chooses.
type WorkerConfig struct {
	Spin           time.Duration
	ActiveMessages bool
	MaxBacklog     int           // zero: no flow control, in either direction
	Repair         bool          // the FIFO, which takes a segment, and helps only if the worker has several senders
	IgnorePIDs     bool          // the owner learns of deaths by itself, so a peer may be in another PID namespace
	Group          *wait.Group   // or nil
	Buffers        *recycle.Pool // nil: one of the worker's own
}

// NewWorker makes a worker.
func (c *Context) NewWorker(cfg WorkerConfig) (*Worker, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loop == nil {
		return nil, errZeroContext
	}
	if c.closed {
		return nil, errContextClosed
	}
	w := &Worker{
		context: c, maxBacklog: cfg.MaxBacklog, repairable: cfg.Repair, ignorePIDs: cfg.IgnorePIDs,
		endpoints: make(map[uint64]*Endpoint), remotes: make(map[*Remote]struct{}),
	}
	w.header = address.Header{
		UCX: ucx.Loaded(), Agreed: c.agreed, RMA: c.owner, RDMA: c.hasRDMA, Origin: address.Here(),
		Traits: address.Traits{NativePeers: c.nativePeers, Ports: c.ports, ActiveMessages: cfg.ActiveMessages},
	}
	if err := w.readAddresses(); err != nil {
		return nil, systemFailure("create worker", err)
	}
	handle, fd, err := c.createWorker(w.ucxConfig())
	if err != nil {
		return nil, err
	}
	w.c, w.stages = handle, cfg.Buffers
	if cfg.Buffers == nil {
		w.stages = Memory.NewPool(stageBytes)
		w.afterDestroy = append(w.afterDestroy, w.stages.Close)
	}
	w.member.Turn = w.turnForGroup
	w.spinner, w.oneProc, w.group = wait.NewSpinner(cfg.Spin), runtime.GOMAXPROCS(0) == 1, cfg.Group
	if err := w.start(fd); err != nil {
		w.destroyUCX()
		return nil, systemFailure("create worker", err)
	}
	c.workers[w] = struct{}{}
	workersByOrigin.Store(w.header.Origin, w)
	return w, nil
}

func (w *Worker) ucxConfig() ucx.WorkerConfig {
	const usualSegment, headroom = 8256, 192 // RDMA's too
	return ucx.WorkerConfig{
		Greeting:   uint64(w.header.Greeting()),
		MaxBacklog: cmp.Or(w.maxBacklog, math.MaxInt),
		Segment:    max(w.header.Agreed.SegmentSize(), usualSegment) + headroom,
		Guard:      w.header.Traits.Ports == address.GuardedPorts,
		Addresses:  w.confinedTo,
		Repair:     w.repairable,
		IgnorePIDs: w.ignorePIDs,
	}
}

func (w *Worker) start(fd int) (err error) {
	if err := w.readAddress(); err != nil {
		return err
	}
	if w.header.Traits.ActiveMessages {
		if err := w.openInbox(); err != nil {
			return err
		}
	}
	if w.context.hasTCP {
		w.sockets.watch = silence.New(fd)
	}
	if w.lifeline, err = lifeline.New(w.context.loop); err != nil {
		return err
	}
	w.header.Origin.Lifeline = w.lifeline.Name
	if err := w.startService(fd); err != nil {
		w.lifeline.Close()
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.anchor()
	w.touch()
	return nil
}

func (w *Worker) readAddress() error {
	w.header.Alias, w.header.IgnoresPIDs = w.c.Alias(), w.c.IgnoresPIDs()
	var s ucx.Status
	a := &w.address
	a.Native, s = w.c.Address(false, address.MaxSize)
	if s == ucx.OK && w.context.hasShm && w.context.HasNetwork() {
		a.Network, s = w.c.Address(true, address.MaxSize)
	}
	if s != ucx.OK {
		return s
	}
	return nil
}

// Mutex is the worker's lock.
func (w *Worker) Mutex() *wait.Mutex { return &w.mu }

// Address is what a peer passes to Connect.
func (w *Worker) Address() []byte { return address.Seal(w.header, w.address) }

// Close closes the worker's queues, listeners and endpoints, and then the worker.
func (w *Worker) Close() (err error) {
	if w.context == nil {
		return errZeroWorker
	}
	w.once.Do(func() {
		workersByOrigin.Delete(w.header.Origin)
		w.mu.Lock()
		w.closing = true
		for _, q := range slices.Clone(w.queues) {
			q.owner.Close()
		}
		for _, l := range slices.Clone(w.listeners) {
			l.closeLocked()
		}
		w.cancelReceives()
		endpoints := slices.Collect(maps.Values(w.endpoints))
		w.mu.Unlock()

		err = closeAll(endpoints)
		w.stopService()
		w.wedge.starting.Wait()
		w.destroy()
		w.lifeline.Close()
		trimHeapSoon()

		w.context.mu.Lock()
		delete(w.context.workers, w)
		w.context.mu.Unlock()
	})
	return err
}

func (w *Worker) destroy() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.settle()
	for _, ep := range w.endpoints {
		ep.disconnect() // those still parting; nothing progresses from here on
	}
	w.sockets.timer.Stop()
	w.wedge.closeCanary()
	for r := range w.remotes {
		r.destroy()
	}
	w.destroyUCX()
	w.exitGroup()
}

func (w *Worker) destroyUCX() {
	w.c.Destroy()
	w.c, w.unattended = nil, false
	// Only now has UCX let go of the buffers of operations that never ended.
	if w.inbox != nil {
		w.inbox.dropSlots()
	}
	for _, q := range w.queues {
		q.destroy()
	}
	w.queues = nil
	w.destroyOps()
	for _, free := range w.afterDestroy {
		free()
	}
}

// settle lets UCX do what it can at once, even if the pools are full, up to
// twice a shared-memory FIFO's worth.
func (w *Worker) settle() {
	budget := 2 * max(w.context.agreed.FIFOSize(), 64)
	for events := 1; budget > 0 && events > 0; budget -= events {
		events = w.progress(0, ucx.Forced)
	}
}
