package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// devices is what a context's transports can reach.
type devices struct {
	hasShm, hasVerbs, hasRDMA, hasNetwork bool

	tcp         []string // network interfaces
	prefersIPv6 bool     // on an interface that has both kinds of address
}

var resourceLine = regexp.MustCompile(`(?m)^#\s+resource \d+.* (\w+)/(\S+)$`)

func readDevices(description string, settings ucx.Settings) (d devices) {
	for _, resource := range resourceLine.FindAllStringSubmatch(description, -1) {
		transport, device := resource[1], resource[2]
		d.hasShm = d.hasShm || transport == "sysv" || transport == "posix"
		d.hasVerbs = d.hasVerbs || strings.HasSuffix(transport, "_verbs")
		d.hasRDMA = d.hasRDMA || transport != "tcp" && strings.Contains(device, ":") // as in mlx5_0:1
		d.hasNetwork = d.hasNetwork || d.hasRDMA || transport == "tcp"
		if transport == "tcp" {
			d.tcp = append(d.tcp, device)
		}
	}
	d.prefersIPv6 = strings.HasPrefix(settings.SeenBy("tcp", "AF_PRIO"), "inet6")
	return d
}

// Reach reports whether the context has shared memory, and RDMA.
func (c *Context) Reach() (memory, rdma bool) { return c.hasShm, c.hasRDMA }

// interfaces lists the addresses of each network interface.
type interfaces map[string][]netip.Addr

func readInterfaces() (interfaces, error) {
	list, err := net.Interfaces()
	all := make(interfaces)
	for _, device := range list {
		addrs, addrsErr := device.Addrs()
		err = errors.Join(err, addrsErr)
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && checkIPv6(prefix.Addr()) == nil {
				all[device.Name] = append(all[device.Name], prefix.Addr())
			}
		}
	}
	return all, err
}

func (all interfaces) has(ip netip.Addr) bool {
	for _, addrs := range all {
		if slices.Contains(addrs, ip) {
			return true
		}
	}
	return false
}

// usable gives the first of addrs that a listener or a dial can use, as it must be
// given to UCX, which would hang or corrupt the heap. Source gives this host's end.
func (d devices) usable(addrs []netip.AddrPort, source func(netip.AddrPort) netip.Addr) (netip.AddrPort, error) {
	all, err := readInterfaces()
	if err != nil {
		return netip.AddrPort{}, err
	}
	for _, addr := range addrs {
		ip := addr.Addr().WithZone("")
		// UCX finds a connection's device by its address, and none has 127.0.1.1.
		if ip.IsLoopback() && ip.Is4() && !all.has(ip) {
			ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		addr = netip.AddrPortFrom(ip, addr.Port())
		refusal := checkIPv6(ip)
		if refusal == nil {
			refusal = d.checkFamily(all, source(addr))
		}
		if refusal == nil {
			return addr, nil
		}
		err = cmp.Or(err, refusal)
	}
	return netip.AddrPort{}, err
}

// checkIPv6 refuses the addresses that UCX's TCP transport passes over.
func checkIPv6(ip netip.Addr) error {
	switch {
	case ip.Is6() && ip.IsLinkLocalUnicast():
		return fmt.Errorf("%w: UCX cannot use link-local IPv6 addresses: use a global or unique local one", ucx.Unreachable)
	case ip == netip.IPv6Loopback() && ucx.Loaded().Minor == 13:
		return fmt.Errorf("%w: UCX 1.13 cannot use the IPv6 loopback address: use 127.0.0.1, or a newer UCX", ucx.Unreachable)
	}
	return nil
}

// checkFamily refuses an address whose devices all have UCX's TCP transport in the
// other family. The IPv6 wildcard may reach none such.
func (d devices) checkFamily(all interfaces, own netip.Addr) (refusal error) {
	fits := false
	for _, device := range d.tcp {
		addrs := all[device]
		has4, has6 := slices.ContainsFunc(addrs, netip.Addr.Is4), slices.ContainsFunc(addrs, netip.Addr.Is6)
		uses6 := has6 && (d.prefersIPv6 || !has4)
		switch {
		case !own.IsUnspecified() && !slices.Contains(addrs, own):
		case own.Is6() == uses6:
			fits = true
		case own.Is6(): // even a client on an address that UCX passes over would reach it
			return familyError(device, "IPv6", "inet6,inet")
		case own.Is4():
			refusal = familyError(device, "IPv4", "inet,inet6")
		}
	}
	if fits {
		return nil
	}
	return refusal
}

func familyError(device, wanted, setting string) error {
	return fmt.Errorf("%w: UCX uses one kind of address on each device, and the other on %s: for %s, "+
		"set TCP_AF_PRIO to %s in Config.Settings at both ends", ucx.Unreachable, device, wanted, setting)
}

// sourceFor asks the routing table, and sends nothing. Without a route it is zero.
func sourceFor(to netip.AddrPort) netip.Addr {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}
