package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/host"
	"github.com/ucxrx/ucxrx/internal/lifeline"
	"github.com/ucxrx/ucxrx/internal/silence"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// peer is a worker that Connect has the address of.
type peer struct {
	address.Header
	address.Body
	local    bool  // it is in this network namespace
	lifeline int   // or -1
	noMemory error // why shared memory would not work with it, although UCX may choose that
}

// Connect takes a Worker's Address, and does not wait for that worker.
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
	p := &peer{Header: header, Body: body, lifeline: -1}
	if err := w.locate(p); err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(p.lifeline) }() // refused if there is none, or the endpoint has taken it

	// A TCP lane beside RDMA gains nothing, and would fail the endpoint if it had the wrong address.
	if !p.local && p.RDMA && w.header.RDMA && p.Alias != 0 && w.header.Alias != 0 {
		if ep, err := w.connect(p, netip.Addr{}, cfg); !errors.Is(err, ucx.Unreachable) {
			return ep, err
		}
	}
	ip, err := w.findPort(p, cfg.ConnectTimeout)
	if err != nil {
		return nil, err
	}
	return w.connect(p, ip, cfg)
}

// locate finds out whether a ucxrx peer is on this machine, and whether it can share memory.
func (w *Worker) locate(p *peer) error {
	if !p.FromUcxrx() {
		return nil
	}
	fd, user, err := lifeline.Open(p.Origin.Lifeline)
	p.lifeline, p.local = fd, err == nil || p.Origin.SharesNetwork()
	switch {
	case !p.local:
		p.noMemory = errOtherNetwork
	case errors.Is(err, lifeline.ErrNone):
		return errWorkerGone
	case err == nil && user != os.Geteuid():
		p.noMemory = errOtherUser
	case p.Origin.PIDs != w.header.Origin.PIDs && (!p.IgnoresPIDs || !w.header.IgnoresPIDs):
		p.noMemory = errOtherPIDs
	}
	return nil
}

// findPort gives the IP address at which a guarded peer's port is reached, or zero for any other peer.
func (w *Worker) findPort(p *peer, limit time.Duration) (netip.Addr, error) {
	if p.Alias == 0 || w.header.Alias == 0 || len(p.IPs) == 0 {
		return netip.Addr{}, nil
	}
	if p.local {
		loopback := slices.IndexFunc(p.IPs, func(ip netip.Prefix) bool { return ip.Addr().IsLoopback() })
		return p.IPs[max(loopback, 0)].Addr(), nil
	}
	if ip := w.caller(p.Alias); ip.IsValid() {
		return ip, nil // UCX answers over that connection, so the peer may be behind NAT
	}
	routes := host.Rank(p.IPs, w.confinedTo)
	switch {
	case len(routes.Likely) == 0:
		return netip.Addr{}, fmt.Errorf("ucp: connect: %w: none of the peer's addresses leads to it: %s: %w",
			ucx.Unreachable, strings.Join(routes.RuledOut, ", "), errNoRoute)
	case routes.Certain:
		return routes.Likely[0], nil
	}
	// Even a single address is tried first if NAT may lie between. UCX numbers its connections to each peer, and after
	// one that never arrived the peer would not know ours again. It would try to open one of its own, to answer over.
	if limit <= 0 || limit > silence.Limit {
		limit = silence.Limit
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	ip, err := routes.Race(ctx, p.Alias.Port())
	if err != nil {
		return ip, unreachedError(err.Error())
	}
	return ip, nil
}

func (w *Worker) caller(peer ucx.Alias) netip.Addr {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return netip.Addr{}
	}
	return w.c.Caller(peer)
}

func (w *Worker) connect(p *peer, ip netip.Addr, cfg EndpointConfig) (*Endpoint, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		return nil, errWorkerClosed
	}
	native := p.Native
	if p.noMemory != nil && len(p.Network) > 0 {
		native = p.Network
	}
	way := ucx.Way{TCP: ip, OnlyMemory: w.anchored && p.Origin == w.header.Origin}
	c, r := w.c.Connect(native, way, cfg.DetectFailure)
	if r.Status != ucx.OK {
		return nil, p.explain(r, ip)
	}
	ep := w.newEndpoint(c, cfg)
	ep.byAddress = true
	ep.hearsBye = p.FromUcxrx() && cfg.DetectFailure
	ep.readTransports()
	if slices.Contains(ep.transports, "tcp") && !ep.overMemory && !p.local {
		ep.tried = p.describeIPs(ip)
	}
	if p.FromUcxrx() {
		ep.owner = p.RMA
		ep.meet(p.Traits)
	}
	if err := ep.check(p, r); err != nil {
		ep.end(broken, err)
		return nil, err
	}
	ep.expectAnswer()
	return ep, nil
}

// check refuses what UCX has accepted and would hang on.
func (ep *Endpoint) check(p *peer, r ucx.Result) error {
	switch {
	case cannotPin(r):
		return setupError("connect", ucx.NoMemory, r.Log, errLockedMemory)
	case !ep.overMemory:
		return nil // other transports see the peer go by themselves
	case p.noMemory != nil:
		return setupError("connect", ucx.Unreachable, "", p.noMemory)
	}
	fd := p.lifeline
	p.lifeline = -1
	return ep.watchLifeline(fd)
}

// explain gives the error of an endpoint that UCX has refused to make.
func (p *peer) explain(r ucx.Result, ip netip.Addr) error {
	switch {
	case p.local && r.Status == ucx.NoSegment && (r.Errno == unix.EINVAL || r.Errno == unix.EIDRM):
		return errWorkerGone // a worker loses its memory before its lifeline
	case errors.Is(p.noMemory, errOtherPIDs) && len(p.Network) == 0 && p.Traits.Ports == address.NoPorts:
		return setupError("connect", ucx.Unreachable, r.Log, errOtherPIDs)
	case r.Status == ucx.Unreachable && !p.local && (ip.IsValid() || p.Traits.Ports == address.OpenPorts):
		return setupError("connect", r.Status, r.Log, fmt.Errorf("the peer is at %s: %w", p.describeIPs(ip), errNoRoute))
	}
	return connectFailure("connect", r)
}

// describeIPs names the address that has been chosen, or else those that UCX chooses from.
func (p *peer) describeIPs(chosen netip.Addr) string {
	if chosen.IsValid() {
		return netip.AddrPortFrom(chosen, p.Alias.Port()).String()
	}
	var names []string
	for _, ip := range p.IPs {
		if !ip.Addr().IsLoopback() || len(p.IPs) == 1 {
			names = append(names, ip.Addr().String())
		}
	}
	return cmp.Or(strings.Join(names, " or "), "the address that UCX chose")
}
