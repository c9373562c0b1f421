package engine

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/evloop"
	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/wait"
)

// These are ucp's.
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
	sends, flushed    uint64        // counts of sends
	sending, flushing int           // counts of unsettled ops
	abandoned         int           // bytes that cancelled Sends have left with UCX
	wired             bool          // a flush has shown that the wire-up is over
	changed           wait.List     // abandoned has fallen, or the greeting has come
	parting           *op

	transports []string
	overMemory bool
	overRDMA   bool
	onlyCopies bool            // no lane could move a Buffer without a copy
	byAddress  bool            // else UCX chooses the transports only during wire-up
	hearsBye   bool            // the peer is a ucxrx worker, and the error mode is PEER
	greeted    bool            // a notice has come from the peer
	traits     *address.Traits // the peer's, or nil unless it is known to be a ucxrx worker
	owner      address.Owner   // the peer's context, if it has RMA and its address has told
	deadline   *time.Timer
	lifeline   *evloop.Watch
	lifelineFD int
}

var errWorkerGone = fmt.Errorf("ucp: %w: %w", ErrPeerGone, address.ErrGone)

// Connect takes a Worker's Address, and does not wait for the peer.
func (w *Worker) Connect(a []byte, cfg EndpointConfig) (*Endpoint, error) {
	header, body, err := address.Open(a)
	if err == nil {
		err = header.CheckPeer(w.header)
	}
	if err != nil {
		return nil, err
	}
	if err := RoomForConnections(1); err != nil {
		return nil, systemFailure("connect", err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return nil, errWorkerClosed
	}
	lifeline, err := header.Origin.OpenLifeline()
	if errors.Is(err, address.ErrGone) {
		return nil, errWorkerGone
	}
	ep, err := w.connect(body, header, cfg)
	if lifeline < 0 {
		return ep, err
	}
	if err != nil || !ep.overMemory {
		_ = unix.Close(lifeline) // other transports see the peer go by themselves
		return ep, err
	}
	if err := ep.watchLifeline(lifeline, header.Origin); err != nil {
		_ = unix.Close(lifeline)
		ep.end(broken, err)
		return nil, err
	}
	return ep, nil
}

func (w *Worker) connect(body address.Body, header address.Header, cfg EndpointConfig) (*Endpoint, error) {
	c, r := w.c.Connect(body.Choose(header.Origin), cfg.DetectFailure)
	if r.Status != ucx.OK {
		return nil, connectFailure("connect", r)
	}
	ep := w.newEndpoint(c, cfg)
	ep.byAddress = true
	ep.hearsBye = header.FromUcxrx() && cfg.DetectFailure
	ep.readTransports()
	if header.FromUcxrx() {
		ep.owner = header.RMA
		ep.meet(header.Traits)
	}
	switch {
	case cannotPin(r):
		ep.end(broken, setupError("connect", ucx.NoMemory, r.Log, errLockedMemory))
	case ep.overMemory && header.Origin.LockedOut():
		ep.end(broken, setupError("connect", ucx.Unreachable, "", errOtherUser))
	default:
		return ep, nil
	}
	return nil, ep.cause
}

func (w *Worker) newEndpoint(c *ucx.Endpoint, cfg EndpointConfig) *Endpoint {
	ep := &Endpoint{w: w, c: c, cfg: cfg, done: make(chan struct{})}
	w.endpoints[c.Serial()] = ep
	if cfg.ConnectTimeout > 0 {
		ep.expectAnswer(cfg.ConnectTimeout)
	}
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

func (ep *Endpoint) watchLifeline(fd int, peer address.Origin) (err error) {
	if !peer.SharesNetwork() {
		return fmt.Errorf("ucp: connect: %w: UCX chose shared memory, but its wake-ups cannot reach the peer's "+
			"network namespace: share the namespace, or add tcp to Transports at both ends", ucx.Unreachable)
	}
	w := ep.w
	hangUp := w.forLoop(func() {
		if ep.state != disconnected {
			w.settle() // what the peer wrote before it went is still good
			ep.end(broken, errWorkerGone)
		}
	})
	ep.lifelineFD = fd
	ep.lifeline, err = w.context.loop.Add(fd, evloop.OneShot, func(evloop.Events) { hangUp() })
	return err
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

// Err says why it has.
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
