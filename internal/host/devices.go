// Package host knows this machine's network devices and routes, and needs no UCX.
package host

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Device is a network interface.
type Device struct {
	Name string
	// Up is false without a carrier, too.
	Up                        bool
	Loopback, HasDefaultRoute bool
	// Addrs leaves out link-local IPv6 addresses, which mean nothing to another host.
	Addrs []netip.Prefix
}

// Devices lists them as they are now. Those that the default routes leave by come first, and the loopback last.
func Devices() ([]Device, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list the network devices: %w", err)
	}
	addrs, err := addressesByIndex()
	if err != nil {
		return nil, fmt.Errorf("list the network addresses: %w", err)
	}
	devices := make([]Device, len(links))
	outward := outwardSources()
	for i, l := range links {
		const up = net.FlagUp | net.FlagRunning
		devices[i] = Device{Name: l.Name, Up: l.Flags&up == up, Loopback: l.Flags&net.FlagLoopback != 0, Addrs: addrs[l.Index]}
		devices[i].HasDefaultRoute = slices.ContainsFunc(outward, devices[i].Has)
	}
	rank := func(d Device) int {
		switch {
		case d.HasDefaultRoute:
			return 0
		case d.Loopback:
			return 2
		}
		return 1
	}
	slices.SortStableFunc(devices, func(a, b Device) int { return rank(a) - rank(b) })
	return devices, nil
}

// addressesByIndex asks the kernel once. Package net would fetch the whole table again for each device.
func addressesByIndex() (map[int][]netip.Prefix, error) {
	table, err := syscall.NetlinkRIB(unix.RTM_GETADDR, unix.AF_UNSPEC)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(table)
	addrs := make(map[int][]netip.Prefix)
	for _, m := range messages {
		var header unix.IfAddrmsg
		if _, err := binary.Decode(m.Data, binary.NativeEndian, &header); err != nil || m.Header.Type != unix.RTM_NEWADDR {
			continue
		}
		if ip := ownEnd(&m); ip.IsValid() && (ip.Is4() || !ip.IsLinkLocalUnicast()) {
			addrs[int(header.Index)] = append(addrs[int(header.Index)], netip.PrefixFrom(ip, int(header.Prefixlen)))
		}
	}
	return addrs, err
}

// ownEnd prefers IFA_LOCAL, since on a point-to-point link IFA_ADDRESS is the other end's.
func ownEnd(m *syscall.NetlinkMessage) (ip netip.Addr) {
	attributes, _ := syscall.ParseNetlinkRouteAttr(m) // none if they are damaged
	for _, a := range attributes {
		if a.Attr.Type == unix.IFA_LOCAL || a.Attr.Type == unix.IFA_ADDRESS && !ip.IsValid() {
			ip, _ = netip.AddrFromSlice(a.Value)
		}
	}
	return ip
}

// outwardSources are this host's ends of its default routes. It asks for addresses that are kept for documentation.
func outwardSources() []netip.Addr {
	return []netip.Addr{Source(netip.MustParseAddr("203.0.113.254")), Source(netip.MustParseAddr("2001:db8:ffff::1"))}
}

// Has reports whether ip is the device's.
func (d Device) Has(ip netip.Addr) bool {
	return slices.ContainsFunc(d.Addrs, func(p netip.Prefix) bool { return p.Addr() == ip })
}

// Unusable says why the device carries nothing, or is empty if it does.
func (d Device) Unusable() string {
	switch {
	case !d.Up:
		return "it is down"
	case len(d.Addrs) == 0:
		return "it has no address"
	}
	return ""
}

// First is the one address that UCX would take of a usable device.
func (d Device) First(preferIPv6 bool) netip.Prefix {
	preferred := func(p netip.Prefix) bool { return p.Addr().Is6() == preferIPv6 }
	// An address such as ::1 is the last resort, if only because UCX 1.13 passes it over.
	at := slices.IndexFunc(d.Addrs, func(p netip.Prefix) bool { return preferred(p) && p.Addr() != netip.IPv6Loopback() })
	if at < 0 {
		at = max(slices.IndexFunc(d.Addrs, preferred), 0)
	}
	return d.Addrs[at]
}

func (d Device) isBridge() bool {
	_, err := os.Stat("/sys/class/net/" + d.Name + "/bridge")
	return err == nil
}
