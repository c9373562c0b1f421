//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"cmp"
	"context"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// EndpointConfig sets up an Endpoint.
type EndpointConfig struct {
	// NoFailureDetection selects UCX's error mode NONE, which most C peers use.
	// Two workers that connect to each other must choose alike. In this mode
	// UCX may hang on, or abort over, a peer that dies.
	NoFailureDetection bool
	// Linger is how long Close may wait for sent messages to leave. Zero means
	// 1 s, and negative not at all.
	Linger time.Duration
	// ConnectTimeout is how long the peer's worker has to answer before the
	// endpoint fails. It does not bound the first message, however slow that is.
	// Zero means 30 s, and negative no limit.
	ConnectTimeout time.Duration
}

func (cfg EndpointConfig) withDefaults() engine.EndpointConfig {
	return engine.EndpointConfig{
		DetectFailure:  !cfg.NoFailureDetection,
		Linger:         cmp.Or(cfg.Linger, engine.DefaultLinger),
		ConnectTimeout: cmp.Or(cfg.ConnectTimeout, engine.DefaultConnectTimeout),
	}
}

// Endpoint sends to one peer's worker.
type Endpoint engine.Endpoint

func (ep *Endpoint) engine() *engine.Endpoint { return (*engine.Endpoint)(ep) }

// Connect returns an endpoint to the worker at a. It does not wait for that worker: sends
// queue until it answers, and fail if it does not. Over TCP, Connect does wait for the worker's host,
// for up to 9 s, if that is beyond a router or has several addresses that might lead there.
func (w *Worker) Connect(a Address, cfg EndpointConfig) (*Endpoint, error) {
	ep, err := w.engine().Connect(a, cfg.withDefaults())
	return (*Endpoint)(ep), err
}

// Transports names what UCX chose to carry messages, such as "sysv", "tcp" or
// "rc_verbs".
func (ep *Endpoint) Transports() []string { return ep.engine().Transports() }

// Done is closed when the endpoint has failed or been closed.
func (ep *Endpoint) Done() <-chan struct{} { return ep.engine().Done() }

// Err is nil until Done is closed, and then says why it was.
func (ep *Endpoint) Err() error { return ep.engine().Err() }

// Flush waits until every send started before it has left this process, so
// that it arrives even if the process then exits.
func (ep *Endpoint) Flush(ctx context.Context) error { return ep.engine().Flush(ctx) }

// Close waits up to Linger for what was sent to leave, and ends the endpoint.
// It fails if that took too long, or if sends were cut off meanwhile. A failure
// before Close is Err's to report. Later calls wait for the first and return nil.
//
// UCX pairs two workers' endpoints to each other in the order of their making,
// and this one's partner at the peer may fail too.
func (ep *Endpoint) Close() error { return ep.engine().Close() }
