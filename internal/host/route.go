package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Source is this host's end of the route to an address, or zero without one. It sends nothing.
func Source(to netip.Addr) netip.Addr { return sourceFrom(netip.Addr{}, to) }

func sourceFrom(from, to netip.Addr) netip.Addr {
	const anyPort = 9
	var local *net.UDPAddr
	if from.IsValid() {
		local = net.UDPAddrFromAddrPort(netip.AddrPortFrom(from, 0))
	}
	conn, err := net.DialUDP("udp", local, net.UDPAddrFromAddrPort(netip.AddrPortFrom(to, anyPort)))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}

// Routes are the ways from this host to a worker on another.
type Routes struct {
	// Likely has the addresses that may lead there, best first.
	Likely []netip.Addr
	// Certain reports that there is just one, on a network that this host is on too.
	Certain bool
	// RuledOut has the others, each with the reason.
	RuledOut []string

	from netip.Addr // the source that a connection must have, if any
}

// mostLikely bounds the addresses that are tried, and those that an error names.
const mostLikely = 8

// Rank takes a worker's addresses, in its own order of preference. A network that both hosts are on comes
// before that. Own has the addresses of the devices that this end is confined to, if it is.
func Rank(theirs []netip.Prefix, own []netip.Addr) (r Routes) {
	if len(own) == 1 {
		r.from = own[0]
	}
	var shared, routed, detours []netip.Addr
	for _, network := range theirs {
		ip := network.Addr()
		switch source := Source(ip); {
		case ip.IsLoopback():
			r.ruleOut(ip, "only its own host reaches it")
		case !source.IsValid():
			r.ruleOut(ip, "no route")
		case source == ip:
			r.ruleOut(ip, "this host has it too")
		case len(own) > 0 && !slices.Contains(own, source):
			r.ruleOut(ip, "the route leaves by a device that is not named here")
			if r.from.IsValid() && sourceFrom(r.from, ip).IsValid() {
				detours = append(detours, ip) // a rule for that source may route it otherwise
			}
		case network.Contains(source):
			shared = append(shared, ip)
		default:
			routed = append(routed, ip)
		}
	}
	if r.Likely = slices.Concat(shared, routed); len(r.Likely) == 0 {
		r.Likely = detours
	}
	r.Certain = len(r.Likely) == 1 && len(shared) == 1
	r.Likely = r.Likely[:min(len(r.Likely), mostLikely)]
	return r
}

func (r *Routes) ruleOut(ip netip.Addr, why string) {
	if len(r.RuledOut) < mostLikely {
		r.RuledOut = append(r.RuledOut, fmt.Sprintf("%v (%s)", ip, why))
	}
}

// headStart is how long each address has to itself, before the next is tried beside it.
const headStart = 50 * time.Millisecond

// Race gives the first of the likely addresses at which the port takes a connection. The kernel there does that
// by itself, so the worker need not be running. The error says what became of each.
func (r Routes) Race(ctx context.Context, port uint16) (netip.Addr, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		ip  netip.Addr
		err error
	}
	results := make(chan result, len(r.Likely))
	var failures []string
	for started := 0; len(failures) < len(r.Likely); {
		var next <-chan time.Time
		if started < len(r.Likely) {
			ip := r.Likely[started]
			go func() { results <- result{ip, r.knock(ctx, netip.AddrPortFrom(ip, port))} }()
			started++
			next = time.After(headStart)
		}
		select {
		case <-next:
		case got := <-results:
			if got.err == nil {
				return got.ip, nil
			}
			failures = append(failures, fmt.Sprintf("%v (%s)", netip.AddrPortFrom(got.ip, port), briefly(got.err)))
		}
	}
	return netip.Addr{}, errors.New(strings.Join(failures, ", "))
}

// knock ends its connection with a reset, so that the worker never sees it.
func (r Routes) knock(ctx context.Context, to netip.AddrPort) error {
	var dialer net.Dialer
	if r.from.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(r.from, 0))
	}
	conn, err := dialer.DialContext(ctx, "tcp", to.String())
	if err != nil {
		return err
	}
	return errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.Close())
}

func briefly(err error) string {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		return errno.Error()
	}
	return "no answer"
}
