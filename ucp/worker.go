package ucp

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/recvq"
)

// WorkerConfig sets up a Worker.
type WorkerConfig struct {
	// Spin is how long a waiting goroutine polls a silent worker before it
	// sleeps. Zero means 200 µs, and none for a while if that keeps failing.
	// Negative means not at all.
	Spin time.Duration
}

// Worker is a point to which messages are sent, and the engine of its
// endpoints. One mutex guards it, so use several workers to use several cores.
type Worker struct {
	context *Context
	address Address
	origin  origin
	once    sync.Once

	// mu guards everything below, the worker's endpoints, queues and pools, and
	// their C halves. Nobody sleeps while holding it.
	mu recvq.Mutex

	c         *cWorker // nil once destroyed
	closing   bool
	endpoints map[*Endpoint]struct{}
	queues    []*queue
	listeners []*Listener
	ops       opTable
	stages    stageCache
	batch     []cBatched

	waiting
	background
	wedge
}

// NewWorker makes a worker.
func (c *Context) NewWorker(cfg WorkerConfig) (*Worker, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errContextClosed
	}
	w := &Worker{context: c, endpoints: make(map[*Endpoint]struct{})}
	w.setSpin(cfg.Spin)
	if err := w.open(); err != nil {
		return nil, err
	}
	c.workers[w] = struct{}{}
	return w, nil
}

func (c *Context) createWorker() (handle *cWorker, fd int, err error) {
	setupMu.Lock()
	defer setupMu.Unlock()
	if err := checkDescriptors(workerDescriptors); err != nil {
		return nil, 0, setupError("create worker", err, "")
	}
	handle, fd, said, s := cWorkerCreate(c.c)
	if s != statusOK {
		return nil, 0, setupError("create worker", s, said)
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

func (w *Worker) open() error {
	handle, fd, err := w.context.createWorker()
	if err != nil {
		return err
	}
	native, s := cWorkerAddress(handle)
	if s != statusOK {
		err = s
	} else if w.origin, err = newLifeline(); err == nil {
		if err = w.startService(fd); err != nil {
			_ = unix.Close(int(w.origin.FD))
		}
	}
	if err != nil {
		cWorkerDestroy(handle)
		return setupError("create worker", err, "")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.c = handle
	w.address = sealAddress(addressHeader{UCX: cVersion(), Agreed: w.context.agreed, Origin: w.origin}, native)
	w.anchor(native)
	w.touch()
	return nil
}

// Address is what a peer passes to Connect.
func (w *Worker) Address() Address { return bytes.Clone(w.address) }

// Close closes the worker's pools, listeners and endpoints, and then the worker. It takes
// at most the longest Linger, and fails if sent messages may not have arrived.
// Later calls wait for the first and return nil.
func (w *Worker) Close() (err error) {
	w.once.Do(func() {
		w.mu.Lock()
		w.closing = true
		for _, q := range slices.Clone(w.queues) {
			q.shut()
		}
		for _, l := range slices.Clone(w.listeners) {
			l.shut()
		}
		w.cancelReceives()
		endpoints := slices.Collect(maps.Keys(w.endpoints))
		w.mu.Unlock()

		err = closeAll(endpoints)
		w.stopService()
		w.destroy()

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
	for ep := range w.endpoints {
		ep.disconnect() // those still parting; nothing progresses from here on
	}
	w.closeCanary()
	cWorkerDestroy(w.c)
	w.c = nil
	_ = unix.Close(int(w.origin.FD))
	// Only now has UCX let go of the buffers of operations that never ended.
	for _, q := range w.queues {
		q.destroy()
	}
	w.queues = nil
	w.destroyOps()
	w.stages.clear()
}

// settle lets UCX do what it can at once, even if the pools are full, up to
// twice a shared-memory FIFO's worth.
func (w *Worker) settle() {
	for left, did := 2*max(int(w.context.agreed[agreedFIFO]), 64), 1; left > 0 && did > 0; left -= did {
		did = cProgress(w.c)
	}
	w.collect()
}
