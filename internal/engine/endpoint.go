package engine

import (
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// Package ucp applies these to an EndpointConfig that leaves them zero.
const (
	DefaultLinger         = time.Second
	DefaultConnectTimeout = 30 * time.Second
)

// EndpointConfig is ucp's, with the defaults filled in.
type EndpointConfig struct {
	DetectFailure  bool // error mode PEER, and else NONE
	Linger         time.Duration
	ConnectTimeout time.Duration // unless positive, there is none
}

// state only moves forward. Close moves it to closing, and end does the rest.
type state uint8

const (
	open         state = iota
	closing            // refuses sends, and waits for those in flight
	ending             // end is running
	parting            // over for its user, while UCX's endpoint waits for a flush
	disconnected       // UCX's endpoint is gone
)

// Endpoint sends to one peer's worker.
type Endpoint struct {
	w    *Worker
	cfg  EndpointConfig
	done chan struct{}
	once sync.Once

	servesRMA atomic.Bool // a get has shown that the peer does

	// Guarded by the worker's lock.
	c     *ucx.Endpoint
	state state
	cause error // why it is not open

	unsettled         line.Line[op] // sends and flushes, oldest first
	sends, flushed    uint64        // how many sends have begun, and how many of those a flush has confirmed
	sending, flushing int           // counts of unsettled ops
	abandoned         int           // bytes that cancelled Sends have left with UCX
	wired             bool          // a flush has shown that the wire-up is over
	changed           wait.List     // abandoned has fallen, or the greeting has come
	parting           *op

	transports []string
	overMemory bool
	overRDMA   bool
	onlyCopies bool            // no lane could move a Buffer without a copy
	byAddress  bool            // it came from Connect; any other has no transports until its wire-up
	hearsBye   bool            // the peer is a ucxrx worker, and the error mode is PEER
	greeted    bool            // a notice has come from the peer
	traits     *address.Traits // the peer's, or nil unless it is known to be a ucxrx worker
	owner      address.Owner   // the peer's context, if it has RMA and its address has told
	tried      string          // where a TCP connection to another host was made to, for an error
	deadline   *time.Timer
	lifeline   *evloop.Watch
	lifelineFD int
}

func (w *Worker) newEndpoint(c *ucx.Endpoint, cfg EndpointConfig) *Endpoint {
	ep := &Endpoint{w: w, c: c, cfg: cfg, done: make(chan struct{})}
	w.endpoints[c.Serial()] = ep
	w.watchSockets()
	w.touch()
	return ep
}

func (ep *Endpoint) readTransports() {
	ep.transports = parseTransports(ep.c.Describe())
	ep.overMemory = sharesMemory(ep.transports)
	ep.overRDMA = ep.w.context.hasRDMA && !ep.overMemory && slices.ContainsFunc(ep.transports, func(t string) bool { return t != "tcp" })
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

// Mutex is the worker's lock.
func (ep *Endpoint) Mutex() *wait.Mutex { return &ep.w.mu }

// Transports names what UCX chose to carry messages.
func (ep *Endpoint) Transports() []string {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	ep.updateTransports()
	return slices.Clone(ep.transports)
}

func (ep *Endpoint) updateTransports() {
	if !ep.byAddress && !ep.ended() {
		ep.readTransports()
	}
}

// OverMemory reports that UCX copies whatever is sent. The caller holds the lock.
func (ep *Endpoint) OverMemory() bool { return ep.overMemory }

// OverRDMA reports that a receive into one span needs no copy. The caller holds the lock.
func (ep *Endpoint) OverRDMA() bool { return ep.overRDMA }

// Done is closed when the endpoint has ended.
func (ep *Endpoint) Done() <-chan struct{} { return ep.done }

// Err says why the endpoint has ended, and is nil until then.
func (ep *Endpoint) Err() error {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	return ep.endError()
}

func (ep *Endpoint) ended() bool { return ep.state > closing }

func (ep *Endpoint) endError() error {
	if ep.ended() {
		return ep.cause
	}
	return nil
}
