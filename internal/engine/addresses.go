package engine

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/host"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// readAddresses finds the IP addresses at which a new worker will be reached.
func (w *Worker) readAddresses() error {
	c := w.context
	if !c.hasTCP {
		return nil
	}
	devices, err := host.Devices()
	if err != nil {
		return err
	}
	w.address.IPs = c.choice.Addresses(devices, c.prefersIPv6)
	if c.choice.All {
		return nil
	}
	for _, network := range w.address.IPs {
		w.confinedTo = append(w.confinedTo, network.Addr())
	}
	if len(w.confinedTo) == 0 && c.ports == address.GuardedPorts {
		return fmt.Errorf("%s names %s, and none of that is still up with an address: bring it back, or make a context without it",
			c.choice.Source, strings.Join(c.choice.TCP, ", "))
	}
	return nil
}

// usable gives the first of addrs that a listener or a dial can use, as it must be
// given to UCX, which would hang or corrupt the heap. Source gives this host's end.
func (w *Worker) usable(addrs []netip.AddrPort, source func(netip.Addr) netip.Addr) (netip.AddrPort, error) {
	devices, err := host.Devices()
	if err != nil {
		return netip.AddrPort{}, err
	}
	for _, addr := range addrs {
		ip := addr.Addr().WithZone("")
		// UCX finds a connection's device by its address, and none has 127.0.1.1.
		if _, found := deviceWith(devices, ip); !found && ip.IsLoopback() && ip.Is4() {
			ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		refusal := w.checkIPv6(ip)
		if refusal == nil {
			refusal = w.checkOwnEnd(devices, source(ip))
		}
		if refusal == nil {
			return netip.AddrPortFrom(ip, addr.Port()), nil
		}
		err = cmp.Or(err, refusal)
	}
	return netip.AddrPort{}, err
}

func deviceWith(devices []host.Device, ip netip.Addr) (host.Device, bool) {
	if at := slices.IndexFunc(devices, func(d host.Device) bool { return d.Has(ip) }); at >= 0 {
		return devices[at], true
	}
	return host.Device{}, false
}

// checkIPv6 refuses the addresses that UCX's TCP transport passes over.
func (w *Worker) checkIPv6(ip netip.Addr) error {
	switch {
	case ip.Is6() && ip.IsLinkLocalUnicast():
		return fmt.Errorf("%w: UCX cannot use link-local IPv6 addresses: use a global or unique local one", ucx.Unreachable)
	case ip == netip.IPv6Loopback() && ucx.Loaded().Minor == 13 && w.context.ports != address.GuardedPorts:
		return fmt.Errorf("%w: UCX 1.13 cannot use the IPv6 loopback address: use 127.0.0.1, or a newer UCX", ucx.Unreachable)
	}
	return nil
}

// checkOwnEnd refuses an address of this host at which the worker has no TCP transport.
func (w *Worker) checkOwnEnd(devices []host.Device, own netip.Addr) error {
	c := w.context
	device, found := deviceWith(devices, own)
	switch {
	case own.IsUnspecified():
		return w.checkWildcard(own)
	case !found || !c.hasTCP || c.choice.All || slices.Contains(w.confinedTo, own):
		return nil
	case !slices.Contains(c.choice.TCP, device.Name) && c.hasRDMA: // it may be an RDMA card's
		return nil
	case !slices.Contains(c.choice.TCP, device.Name):
		return fmt.Errorf("%w: this host's end, %v, is on %s, and the context uses only %s: name it in Config.Devices or UCX_NET_DEVICES",
			ucx.Unreachable, own, device.Name, strings.Join(c.choice.TCP, ", "))
	}
	if used := device.First(c.prefersIPv6).Addr(); used.Is6() == own.Is6() {
		return fmt.Errorf("%w: with named devices or Config.NativePeers, UCX uses only the first address of %s: use %v", ucx.Unreachable, device.Name, used)
	}
	return familyError(device.Name, own)
}

// checkWildcard refuses one of a family that the worker lacks. If the worker has a transport on each
// device, the IPv6 one must reach none that has IPv4.
func (w *Worker) checkWildcard(wildcard netip.Addr) error {
	has4 := slices.ContainsFunc(w.address.IPs, func(ip netip.Prefix) bool { return ip.Addr().Is4() })
	if wildcard.Is4() && !has4 && len(w.address.IPs) > 0 || wildcard.Is6() && has4 && w.context.ports != address.GuardedPorts {
		return familyError("its devices", wildcard)
	}
	return nil
}

// onlyIPv6LeadsHere reports that other hosts can reach the worker, but only over IPv6.
func (w *Worker) onlyIPv6LeadsHere() bool {
	outward := slices.DeleteFunc(slices.Clone(w.address.IPs), func(ip netip.Prefix) bool { return ip.Addr().IsLoopback() })
	return len(outward) > 0 && !slices.ContainsFunc(outward, func(ip netip.Prefix) bool { return ip.Addr().Is4() })
}

func familyError(device string, wanted netip.Addr) error {
	family, setting := "IPv4", "inet,inet6"
	if wanted.Is6() {
		family, setting = "IPv6", "inet6,inet"
	}
	return fmt.Errorf("%w: with named devices or Config.NativePeers, UCX uses one kind of address on each device, and the other on %s: "+
		"for %s, set TCP_AF_PRIO to %s in Config.Settings at both ends", ucx.Unreachable, device, family, setting)
}
