//go:build linux && cgo && !ucxrx_noucx

package testpeer

import (
	"testing"
	"time"

	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// Setup configures a peer.
type Setup struct {
	UCX    ucp.Config
	Worker ucp.WorkerConfig
}

// Target is where a peer connects to.
type Target struct {
	Address  ucp.Address
	HostPort string // for Dial
	Endpoint ucp.EndpointConfig
}

// Job is a list of messages to send.
type Job struct {
	Msgs []Msg
	// Pipelined starts all the sends before it waits for any.
	Pipelined bool
	// Delay comes before the first send.
	Delay time.Duration
	// Forever repeats the list, with tags rising further, until Halt or an error.
	Forever bool
	// Active sends active messages, unless Pipelined, with Label's Reply.
	Active, Reply bool
}

// Peer is a worker in another process.
type Peer struct {
	*Process
	Address ucp.Address
}

// Start starts a peer.
func Start(t testing.TB, setup Setup, wrapper ...string) *Peer {
	t.Helper()
	p := &Peer{Process: Spawn(t, "peer", wrapper...)}
	p.Address = Call[ucp.Address](p.Process, "Open", setup)
	return p
}

// Sender starts a peer with an endpoint to w.
func Sender(t testing.TB, transport string, w *ucp.Worker) *Peer {
	t.Helper()
	p := Start(t, Setup{UCX: Config(transport)})
	p.Connect(Target{Address: w.Address(), Endpoint: ucp.EndpointConfig{Linger: Patience}})
	return p
}

// Connect replaces the peer's endpoint.
func (p *Peer) Connect(to Target) { p.t.Helper(); Call[bool](p.Process, "Connect", to) }

// Disconnect closes the peer's endpoint.
func (p *Peer) Disconnect() { p.t.Helper(); Call[bool](p.Process, "Disconnect", true) }

// TryConnect is Connect where that may fail.
func (p *Peer) TryConnect(a ucp.Address) error {
	return Await(p.t, Go(p.Process, "Connect", Target{Address: a}, new(bool)))
}

// Dial starts to replace the peer's endpoint, through a listener.
func (p *Peer) Dial(to Target) <-chan error { return Go(p.Process, "Dial", to, new(bool)) }

// Listen gives the port.
func (p *Peer) Listen(hostPort string) string {
	p.t.Helper()
	return Call[string](p.Process, "Listen", hostPort)
}

// Accept starts to replace the peer's endpoint with the next of its listener's.
func (p *Peer) Accept(cfg ucp.EndpointConfig) <-chan error {
	return Go(p.Process, "Accept", cfg, new(bool))
}

// Transports are those of the peer's endpoint.
func (p *Peer) Transports() []string {
	p.t.Helper()
	return Call[[]string](p.Process, "Transports", true)
}

// ReplaceWorker gives the peer a new worker of the same context, with a pool.
func (p *Peer) ReplaceWorker() {
	p.t.Helper()
	p.Address = Call[ucp.Address](p.Process, "ReplaceWorker", true)
}

// Go starts a job.
func (p *Peer) Go(job Job) <-chan error { return Go(p.Process, "Send", job, new(bool)) }

// Send starts sending msgs, one after the other.
func (p *Peer) Send(msgs ...Msg) <-chan error { return p.Go(Job{Msgs: msgs}) }

// Halt ends a Forever job after its current round.
func (p *Peer) Halt() { p.t.Helper(); Call[bool](p.Process, "Halt", true) }

// EndpointError yields when the peer's endpoint has failed.
func (p *Peer) EndpointError() <-chan error { return Go(p.Process, "EndpointError", true, new(bool)) }

// Sent is how many sends have succeeded.
func (p *Peer) Sent() int { p.t.Helper(); return Call[int](p.Process, "Sent", true) }

// StartPool gives the peer a pool, from which nothing receives yet.
func (p *Peer) StartPool(cfg rxpool.Config) { p.t.Helper(); Call[bool](p.Process, "StartPool", cfg) }

// Receive takes n messages from the peer's pool, and checks their bytes.
func (p *Peer) Receive(n int) []Msg { p.t.Helper(); return Call[[]Msg](p.Process, "Receive", n) }

// Echo makes the peer send back whatever its pool receives.
func (p *Peer) Echo() <-chan error { return Go(p.Process, "Echo", true, new(bool)) }

// Sink makes the peer discard whatever its pool receives.
func (p *Peer) Sink() <-chan error { return Go(p.Process, "Echo", false, new(bool)) }

// Tally is Sink, and counts the messages that are intact.
func (p *Peer) Tally() { Go(p.Process, "Tally", true, new(bool)) }

// Tallied is that count.
func (p *Peer) Tallied() int { p.t.Helper(); return Call[int](p.Process, "Tallied", true) }

// Freeze stops the peer between two calls of UCX, until SIGCONT or SIGKILL. A bare
// signal can land inside a write to shared memory, if only of a keepalive, and
// that wedges the worker at the other end.
func (p *Peer) Freeze() {
	p.t.Helper()
	Go(p.Process, "Freeze", true, new(bool))
	p.awaitStop()
}

// Close closes the peer's context. Its process goes on.
func (p *Peer) Close() error { return Await(p.t, Go(p.Process, "Close", true, new(bool))) }
