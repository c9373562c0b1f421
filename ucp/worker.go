//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/engine"
)

// WorkerConfig sets up a Worker.
type WorkerConfig struct {
	// Spin is how long a waiting goroutine polls a silent worker before it
	// sleeps. Zero means 200 µs, and none for a while if that keeps failing.
	// Negative means not at all.
	Spin time.Duration
	// ActiveMessages lets the worker receive them, with RecvActive. It costs 1.5 MiB.
	ActiveMessages bool
	// MaxBacklog bounds the memory of the messages that have arrived and that no receive
	// has taken, beyond a window of 3 MiB for each sender. While it is full, senders wait.
	// Zero means 32 MiB. It binds only senders that are ucxrx workers.
	//
	// A message counts as the buffer that UCX keeps it in: over RDMA, and over shared
	// memory from 93 bytes, that is at least 8 KiB.
	MaxBacklog int
}

// Worker is a point to which messages are sent, and the engine of its
// endpoints. One mutex guards it, so use several workers to use several cores.
type Worker engine.Worker

func (w *Worker) engine() *engine.Worker { return (*engine.Worker)(w) }

// NewWorker makes a worker.
func (c *Context) NewWorker(cfg WorkerConfig) (*Worker, error) {
	if cfg.MaxBacklog < 0 {
		return nil, fmt.Errorf("ucp: MaxBacklog is %d: use a number of bytes, or 0 for the default", cfg.MaxBacklog)
	}
	w, err := c.engine().NewWorker(engine.WorkerConfig{
		Spin: cfg.Spin, ActiveMessages: cfg.ActiveMessages,
		MaxBacklog: cmp.Or(cfg.MaxBacklog, engine.DefaultMaxBacklog), Repair: true,
	})
	return (*Worker)(w), err
}

// Close closes the worker's pools, listeners and endpoints, and then the worker. It takes
// at most the longest Linger, and fails if sent messages may not have arrived.
// Later calls wait for the first and return nil.
func (w *Worker) Close() error { return w.engine().Close() }

// Address is how peers reach a worker: UCX's own address, in an envelope that
// lets Connect refuse a damaged or incompatible one. UCX itself would abort or
// hang. Pass it on as opaque bytes.
//
// It is also the worker's key: whoever has it can connect, and is then trusted as this
// process itself. Keep it as you would a password. Its checksum guards against
// accidents, and not against forgery.
type Address []byte

// Address is what a peer passes to Connect.
func (w *Worker) Address() Address { return w.engine().Address() }

// FromNative wraps the bytes of a C peer's ucp_worker_get_address, for a context with
// NativePeers. They must be trusted: they cannot be checked, and UCX aborts the process on bad ones.
func FromNative(native []byte) Address {
	return address.Seal(address.Header{}, address.Body{Native: native})
}

// Native is the address that a C peer passes to ucp_ep_create. It is nil if a is damaged,
// or if its worker's context lacks NativePeers; that worker's next receive then says so.
func (a Address) Native() []byte {
	header, body, err := address.Open(a)
	if err == nil && header.FromUcxrx() && !header.Traits.NativePeers {
		engine.RefuseNativeAddress(header.Origin)
		return nil
	}
	return bytes.Clone(body.Native)
}
