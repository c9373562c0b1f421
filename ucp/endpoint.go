package ucp

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/evloop"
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
	// endpoint fails. Zero means 30 s, and negative no limit.
	ConnectTimeout time.Duration
}

const (
	defaultLinger         = time.Second
	defaultConnectTimeout = 30 * time.Second
)

// Endpoint sends to one peer's worker.
type Endpoint struct {
	w    *Worker
	cfg  EndpointConfig
	done chan struct{}
	once sync.Once

	// Guarded by the worker's lock.
	c          cEndpoint // nil once disconnected
	refusal    error     // why sends are refused: the failure, or Close
	err        error     // set when done is closed
	transports []string
	packs      bool // large slices are packed into UCX's segments, not staged
	onlyCopies bool // no lane could move a Buffer without a copy
	parting    *op  // the flush that an ended endpoint waits for; see giveUp
	byAddress  bool // else UCX chooses the transports only during wire-up
	hearsBye   bool // the peer is a ucxrx worker, and the error mode is PEER
	failure    *op
	deadline   *time.Timer
	lifeline   *evloop.Watch
	lifelineFD int

	oldest, newest    *op    // unsettled sends and flushes
	sends, flushed    uint64 // counts of sends
	sending, flushing int    // counts of unsettled ops
	left              int    // bytes that cancelled Sends have left with UCX
	settled           event  // one of its ops has
}

// Connect returns an endpoint to the worker at a. It does not wait for the
// peer: sends queue until it answers, and fail if it does not.
func (w *Worker) Connect(a Address, cfg EndpointConfig) (*Endpoint, error) {
	header, native, err := a.open()
	if err == nil {
		err = header.checkPeer(w.context.agreed)
	}
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	failure, err := w.admit()
	if err != nil {
		return nil, err
	}
	lifeline, lifelineErr := -1, error(nil)
	if header.Origin.isLocal() {
		if lifeline, lifelineErr = header.Origin.openLifeline(); errors.Is(lifelineErr, ErrPeerGone) {
			return nil, lifelineErr
		}
	}
	var ep *Endpoint
	if c, said, s := cConnect(failure.c, native, !cfg.NoFailureDetection); s != statusOK {
		err = setupError("connect", s, said)
	} else if cannotRegister(said) {
		err = setupError("connect", statusNoMemory, said)
		w.newEndpoint(c, failure, cfg).fail(err)
	} else {
		ep = w.newEndpoint(c, failure, cfg)
		ep.byAddress = true
		ep.hearsBye = header.UCX != version{} && !cfg.NoFailureDetection
		if ep.describe(); sharesMemory(ep.transports) && lifeline >= 0 {
			if err = ep.watchLifeline(lifeline, header.Origin); err == nil {
				return ep, nil
			}
			ep.fail(err)
		}
	}
	if lifeline >= 0 {
		_ = unix.Close(lifeline) // other transports see the peer go by themselves
	}
	if err != nil {
		return nil, err
	}
	return ep, nil
}

func (w *Worker) newEndpoint(c cEndpoint, failure *op, cfg EndpointConfig) *Endpoint {
	ep := &Endpoint{w: w, c: c, cfg: cfg, failure: failure, done: make(chan struct{})}
	w.takeOp(failure, opFailure)
	failure.endpoint = ep
	w.endpoints[ep] = struct{}{}
	if cfg.ConnectTimeout >= 0 {
		ep.expectAnswer(cmp.Or(cfg.ConnectTimeout, defaultConnectTimeout))
	}
	return ep
}

func (ep *Endpoint) describe() {
	ep.transports = parseTransports(cDescribe(ep.c))
	// Packing needs a forced close to take the slice back from UCX, and only
	// pays where UCX would copy anyway.
	ep.packs = ep.byAddress && sharesMemory(ep.transports) && !ep.cfg.NoFailureDetection
	ep.onlyCopies = !slices.ContainsFunc(ep.transports, func(t string) bool { return t != "posix" && t != "sysv" })
}

// dataLane matches the lanes in UCX's description that carry messages.
var dataLane = regexp.MustCompile(`(?m)lane\[\d+\]: +\d+:(\w+)/.* (?:am|am_bw#\d+|rma_bw#\d+|tag_offload)\b`)

func parseTransports(description string) (names []string) {
	for _, lane := range dataLane.FindAllStringSubmatch(description, -1) {
		if !slices.Contains(names, lane[1]) {
			names = append(names, lane[1])
		}
	}
	return names
}

func sharesMemory(transports []string) bool {
	return slices.ContainsFunc(transports, func(t string) bool { return t == "posix" || t == "sysv" || t == "xpmem" })
}

func (ep *Endpoint) watchLifeline(fd int, peer origin) (err error) {
	if peer.Network != here().Network {
		return fmt.Errorf("ucp: connect: %w: UCX chose shared memory, but its wake-ups cannot reach the peer's "+
			"network namespace: share the namespace, or leave sm out of Transports", ErrUnreachable)
	}
	w := ep.w
	ep.lifelineFD = fd
	ep.lifeline, err = w.context.loop.Add(fd, evloop.OneShot, func(evloop.Events) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if ep.c != nil {
			w.settle() // what the peer wrote before it went is still good
			ep.fail(errWorkerGone)
		}
	})
	return err
}

// Transports names what UCX chose to carry messages, such as "sysv", "tcp" or
// "rc_verbs".
func (ep *Endpoint) Transports() []string {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	if !ep.byAddress && ep.err == nil {
		ep.describe()
	}
	return slices.Clone(ep.transports)
}

// Done is closed when the endpoint has failed or been closed.
func (ep *Endpoint) Done() <-chan struct{} { return ep.done }

// Err is nil until Done is closed, and then says why it was.
func (ep *Endpoint) Err() error {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	return ep.err
}
