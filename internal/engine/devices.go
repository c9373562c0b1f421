package engine

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ucxrx/ucxrx/internal/host"
	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/ucx"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
)

// guards reports whether a context's workers each have one guarded TCP transport, for all of its devices.
// Otherwise UCX opens one on each device.
func guards(nativePeers bool) bool { return !nativePeers && ucxfix.InForce(ucxfix.Guard) }

// Devices is a choice of them, in the terms of the UCX that is loaded.
type Devices struct {
	// List is the value of the setting NET_DEVICES.
	List string

	choice host.Choice
	view   ucx.View
}

// PlanDevices comes after ucx.Start.
func PlanDevices(choice host.Choice, nativePeers bool) (d Devices, err error) {
	if d.view.Guarded = guards(nativePeers); !d.view.Guarded {
		if d.view.Devices, err = separate(&choice); err != nil {
			return d, err
		}
	} else if choice.All || len(choice.TCP) > 0 {
		d.view.Devices = []string{ucx.GuardedDevice}
	}
	d.choice = choice
	switch {
	case choice.Named:
		d.List = strings.Join(slices.Concat(choice.Cards, d.view.Devices), ",")
	case len(choice.Cards) == 0 && ucxfix.InForce(ucxfix.Devices):
		d.List = "all" // the view hides the other interfaces
	default:
		d.List = strings.Join(slices.Concat(allowedCards(choice), d.view.Devices), ",")
	}
	return d, nil
}

func separate(choice *host.Choice) ([]string, error) {
	const mostForUCX = 255
	devices, err := host.Devices()
	if err != nil {
		return nil, systemFailure("create context", err)
	}
	choice.Separate(devices)
	usable := len(slices.DeleteFunc(devices, func(d host.Device) bool { return d.Unusable() != "" }))
	if usable > mostForUCX && ucx.Loaded().Minor < 22 && !ucxfix.InForce(ucxfix.Devices) {
		return nil, fmt.Errorf("ucp: create context: this host has %d network devices, and UCX %v hangs on more than %d "+
			"unless the fix %q is in force: turn the fixes on, or use UCX 1.22", usable, ucx.Loaded(), mostForUCX, ucxfix.Devices)
	}
	return choice.TCP, nil
}

func allowedCards(choice host.Choice) (names []string) {
	for _, card := range host.Cards() {
		if card.Unusable == "" && choice.AllowsCard(card.Name) {
			names = append(names, card.Name)
		}
	}
	return names
}

// A Resource is one of UCX's transports on a device.
type Resource struct{ Transport, Device string }

// reach is what a context's transports can reach.
type reach struct {
	resources                         []Resource
	hasShm, hasTCP, hasVerbs, hasRDMA bool

	choice      host.Choice
	prefersIPv6 bool              // on a device that has both kinds of address, unless all are used
	unusedCards map[string]string // each with the reason
}

var resourceLine = regexp.MustCompile(`(?m)^#\s+resource \d+.* (\w+)/(\S+)$`)

func readReach(description string, cfg Config) (r reach) {
	for _, match := range resourceLine.FindAllStringSubmatch(description, -1) {
		r.resources = append(r.resources, Resource{match[1], match[2]})
	}
	r.choice = cfg.Devices.choice
	r.unusedCards = r.findUnusedCards(cfg.Transports)
	for _, resource := range r.resources {
		transport := resource.Transport
		r.hasShm = r.hasShm || transport == "sysv" || transport == "posix"
		r.hasTCP = r.hasTCP || transport == "tcp"
		r.hasVerbs = r.hasVerbs || strings.HasSuffix(transport, "_verbs")
		r.hasRDMA = r.hasRDMA || tuning.IsRDMA(transport) && r.unusedCards[resource.Device] == ""
	}
	r.prefersIPv6 = !r.choice.All && r.hasTCP && strings.HasPrefix(cfg.Settings.SeenBy("tcp", "AF_PRIO"), "inet6")
	return r
}

// findUnusedCards leaves out those that the user's own lists do.
func (r reach) findUnusedCards(transports tuning.Transports) map[string]string {
	unused := make(map[string]string)
	for _, card := range host.Cards() {
		switch {
		case !transports.AllowsRDMA() || !r.choice.AllowsCard(card.Name):
		case card.Unusable != "":
			unused[card.Name] = card.Unusable
		case !slices.ContainsFunc(r.resources, func(r Resource) bool { return r.Device == card.Name }):
			unused[card.Name] = "UCX has no transport on it: install its module for verbs, and the card's provider for libibverbs"
		}
	}
	return unused
}

func (r reach) cardWarnings() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(r.unusedCards)) {
		warnings = append(warnings, fmt.Sprintf("the RDMA device %s will not be used, since %s", name, r.unusedCards[name]))
	}
	return warnings
}

// Reach reports whether the context has shared memory, and RDMA.
func (c *Context) Reach() (memory, rdma bool) { return c.hasShm, c.hasRDMA }

// HasNetwork reports whether it can reach another host.
func (c *Context) HasNetwork() bool { return c.hasTCP || c.hasRDMA }

// Survey is what a context has made of this host, for rxbench doctor.
type Survey struct {
	Resources   []Resource // without those on cards that are of no use
	Choice      host.Choice
	PrefersIPv6 bool
	Warnings    []string
}

// Survey describes the context.
func (c *Context) Survey() Survey {
	ofNoUse := func(r Resource) bool { return c.unusedCards[r.Device] != "" }
	return Survey{slices.DeleteFunc(slices.Clone(c.resources), ofNoUse), c.choice, c.prefersIPv6, c.warnings}
}
