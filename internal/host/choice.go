package host

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ucxrx/ucxrx/internal/tuning"
)

const (
	// mostNamed is UCX's limit on a list of devices, past which it aborts.
	mostNamed = 64
	// mostSeparate bounds the devices that get a transport each, unless they are named. UCX has room for 128 transports.
	mostSeparate = 16
	// mostAdvertised bounds the addresses that a worker tells its peers of.
	mostAdvertised = 256
)

// Choice is what a list of devices, as NET_DEVICES takes it, means on this host.
type Choice struct {
	// Source names the setting that the list came from, for messages.
	Source string
	// Named is for a list of the devices to use, and Denies for one of those to leave out, which begins with ^.
	Named, Denies bool
	// All stands for every network interface. Without it, TCP has those that may be used.
	All bool
	TCP []string
	// Cards are the RDMA cards that the list names.
	Cards []string
	// Absent has the names that this host lacks or cannot use, each with the reason.
	Absent []string
	// LeftOut has the reasons why Separate has dropped devices.
	LeftOut map[string]string
}

// Choose reads a user's list.
func Choose(source, list string) (Choice, error) {
	list, denies := strings.CutPrefix(tuning.Unquote(list), "^")
	names := tuning.Names(list)
	c := Choice{Source: source, Denies: denies}
	if !denies && slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, "all") }) {
		c.All = true
		return c, nil
	}
	if c.Named = !denies; c.Named && len(names) == 0 {
		return c, nil
	}
	devices, err := Devices()
	if err != nil {
		return c, err
	}
	cards := Cards()
	for _, name := range expandRanges(names) {
		c.add(name, devices, cards)
	}
	if denies {
		c.invert(devices)
	}
	if n := len(c.TCP) + len(c.Cards); n > mostNamed {
		return c, fmt.Errorf("%s leaves %d devices, and UCX takes at most %d: name fewer, or none", source, n, mostNamed)
	}
	return c, nil
}

var numberRange = regexp.MustCompile(`^(.*)\[(\d{1,3})-(\d{1,3})\](.*)$`)

// expandRanges spells out names such as mlx5_[0-2]:1, as UCX 1.22 does.
func expandRanges(names []string) (all []string) {
	for _, name := range names {
		m := numberRange.FindStringSubmatch(name)
		if m == nil {
			all = append(all, name)
			continue
		}
		first, _ := strconv.Atoi(m[2]) // both are digits
		last, _ := strconv.Atoi(m[3])
		for n := first; n <= last; n++ {
			all = append(all, m[1]+strconv.Itoa(n)+m[4])
		}
	}
	return all
}

func (c *Choice) add(name string, devices []Device, cards []Card) {
	device := indexOfName(devices, name, func(d Device) string { return d.Name })
	card := indexOfName(cards, name, func(c Card) string { return c.Name })
	switch {
	case device >= 0 && devices[device].Unusable() != "":
		c.Absent = append(c.Absent, fmt.Sprintf("%s (%s)", name, devices[device].Unusable()))
	case device >= 0:
		c.TCP = appendNew(c.TCP, devices[device].Name)
	case card >= 0:
		c.Cards = appendNew(c.Cards, cards[card].Name)
	default:
		c.Absent = append(c.Absent, name+" (there is none)")
	}
}

// indexOfName takes another letter case only if nothing has the name as it is.
func indexOfName[T Device | Card](list []T, name string, nameOf func(T) string) int {
	if at := slices.IndexFunc(list, func(item T) bool { return nameOf(item) == name }); at >= 0 {
		return at
	}
	return slices.IndexFunc(list, func(item T) bool { return strings.EqualFold(nameOf(item), name) })
}

func appendNew(list []string, name string) []string {
	if slices.Contains(list, name) {
		return list
	}
	return append(list, name)
}

// invert turns the interfaces that are denied into those that are left.
func (c *Choice) invert(devices []Device) {
	denied := c.TCP
	c.TCP, c.Absent, c.All = nil, nil, len(denied) == 0
	for _, d := range devices {
		if !c.All && d.Unusable() == "" && !slices.Contains(denied, d.Name) {
			c.TCP = append(c.TCP, d.Name)
		}
	}
}

// Separate turns All into a list, for a context in which UCX opens a transport on each device and guesses
// which to use. It leaves out bridges such as Docker's, whose address other hosts have too.
func (c *Choice) Separate(devices []Device) {
	if !c.All {
		return
	}
	c.All, c.LeftOut = false, make(map[string]string)
	usable := slices.DeleteFunc(slices.Clone(devices), func(d Device) bool { return d.Unusable() != "" })
	hasBetter := slices.ContainsFunc(usable, func(d Device) bool { return d.HasDefaultRoute || !d.Loopback && !d.isBridge() })
	for _, d := range usable {
		switch {
		case d.isBridge() && !d.HasDefaultRoute && hasBetter:
			c.LeftOut[d.Name] = "it is a bridge without the default route"
		case len(c.TCP) >= mostSeparate && !d.Loopback:
			c.LeftOut[d.Name] = fmt.Sprintf("%d others come before it", mostSeparate)
		default:
			c.TCP = append(c.TCP, d.Name)
		}
	}
}

// IsEmpty reports that the user has listed no device that this host has.
func (c Choice) IsEmpty() bool { return c.Named && len(c.TCP)+len(c.Cards) == 0 }

// AllowsCard reports whether the list leaves that RDMA card.
func (c Choice) AllowsCard(name string) bool { return c.Named == slices.Contains(c.Cards, name) }

// Addresses gives those at which a worker is reached, best first: every one if All is set,
// and else one for each of the devices that are still there.
func (c Choice) Addresses(devices []Device, preferIPv6 bool) (addrs []netip.Prefix) {
	for _, d := range devices {
		switch {
		case d.Unusable() != "":
		case c.All && d.Loopback: // it comes last, and peers on this host need it
			addrs = append(addrs, d.Addrs[:min(len(d.Addrs), mostAdvertised)]...)
		case c.All:
			addrs = append(addrs, d.Addrs[:min(len(d.Addrs), max(mostAdvertised-len(addrs), 0))]...)
		case slices.Contains(c.TCP, d.Name):
			addrs = append(addrs, d.First(preferIPv6))
		}
	}
	return addrs
}

// Describe lists the devices that a user could name.
func Describe() string {
	const most = 8
	devices, _ := Devices() // then it names none
	var names []string
	for _, card := range Cards() {
		names = append(names, card.Name)
	}
	for _, d := range devices {
		if d.Unusable() == "" {
			names = append(names, d.Name)
		}
	}
	if len(names) > most {
		names = append(names[:most], "and more")
	}
	return strings.Join(names, ", ")
}
