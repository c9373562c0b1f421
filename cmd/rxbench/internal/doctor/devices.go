package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/host"
)

// mostShown keeps the report short on a host that has a device for each of its containers.
const mostShown = 12

// tcp puts the host's devices in the summary, since UCX's own name may stand for all. A finding for each follows.
func tcp(summary finding, survey engine.Survey) []finding {
	devices, err := host.Devices()
	if err != nil {
		return []finding{unknown(summary.topic, err)}
	}
	var used, unused []finding
	var names []string
	for _, d := range devices {
		addrs := survey.Choice.Addresses([]host.Device{d}, survey.PrefersIPv6)
		if len(addrs) == 0 {
			unused = append(unused, finding{fine, "device", d.Name, "Not used: " + whyUnused(d, survey.Choice) + "."})
			continue
		}
		used = append(used, finding{fine, "device", d.Name + " " + joinAddrs(addrs), "Used: " + whyUsed(d, survey.Choice) + "."})
		names = append(names, "tcp/"+d.Name)
	}
	summary.value = strings.Join(names[:min(len(names), mostShown)], ", ")
	if !slices.ContainsFunc(survey.Choice.Addresses(devices, survey.PrefersIPv6), func(p netip.Prefix) bool { return !p.Addr().IsLoopback() }) {
		summary.meaning = "Only senders on this machine can reach these devices."
	}
	details := slices.Concat(used, unused)
	if rest := len(details) - mostShown; rest > 0 {
		details = append(details[:mostShown], finding{fine, "device", fmt.Sprintf("%d more", rest), `"ip -brief address" lists them.`})
	}
	return append([]finding{summary}, details...)
}

func joinAddrs(addrs []netip.Prefix) string { return strings.Trim(fmt.Sprint(addrs), "[]") }

func whyUsed(d host.Device, choice host.Choice) string {
	switch {
	case choice.Denies:
		return choice.Source + " does not leave it out"
	case choice.Named:
		return choice.Source + " names it"
	case d.Loopback:
		return "by senders in this network namespace"
	case d.HasDefaultRoute:
		return "it has the default route, so senders that share no network with this host try it first"
	}
	return "by senders that have a route to it, and not the same address themselves"
}

func whyUnused(d host.Device, choice host.Choice) string {
	switch {
	case d.Unusable() != "":
		return d.Unusable()
	case choice.LeftOut[d.Name] != "":
		return choice.LeftOut[d.Name]
	}
	return choice.Source + " leaves it out"
}
