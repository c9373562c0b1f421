//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/host"
	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// A list is one of transports or of devices, and where it comes from.
type list struct {
	text, source string
	kind         listKind
}

// listKind says how much of a list this host may lack.
type listKind uint8

const (
	fromField    listKind = iota // nothing
	fromVariable                 // some, since one environment serves the unlike hosts of a cluster; but not the whole network
	fromSetting                  // all
)

// findList looks in the order of precedence. UCX's files come last, and it reads them only if it must.
func findList(name, field string, typed []string, settings map[string]string, configured func() ucx.Configured) list {
	if len(typed) > 0 {
		return list{tuning.List(typed), field, fromField}
	}
	if text, ok := settings[name]; ok {
		return list{text, "the setting " + name, fromSetting}
	}
	if text, ok := os.LookupEnv("UCX_" + name); ok {
		return list{text, "UCX_" + name, fromVariable}
	}
	return list{configured().Value(name), "UCX_" + name + " in ucx.conf", fromSetting}
}

// network is what a context is to have of this host's transports and devices.
type network struct {
	transportList, deviceList list

	transports tuning.Transports
	devices    host.Choice
	warnings   []string
}

func (n *network) choose() (err error) {
	n.transports = tuning.ReadTransports(n.transportList.text)
	if !canWriteDevShm() {
		n.transports = n.transports.WithoutPosix()
	}
	if n.devices, err = host.Choose(n.deviceList.source, n.deviceList.text); err != nil {
		return fmt.Errorf("ucp: %w", err)
	}
	someAbsent := len(n.devices.Absent) > 0
	absent := fmt.Sprintf("%s names %s", n.deviceList.source, cmp.Or(strings.Join(n.devices.Absent, " and "), "no device"))
	if kind := n.deviceList.kind; kind == fromField && someAbsent || kind == fromVariable && n.devices.IsEmpty() && n.wantsNetwork() {
		return engine.MissingError(fmt.Errorf("%s, and this host has %s", absent, host.Describe()), "")
	}
	if someAbsent {
		n.warnings = append(n.warnings, absent)
	}
	return nil
}

func canWriteDevShm() bool { return unix.Access("/dev/shm", unix.W_OK) == nil }

func (n *network) wantsNetwork() bool { return n.transports.AllowsTCP() || n.transports.AllowsRDMA() }

// checkResult finds what UCX has gone on without. Only its warning says which of its names and aliases it could not resolve.
func (n *network) checkResult(c *engine.Context, ucxLog string) error {
	for complaint := range strings.SplitSeq(ucxLog, "; ") {
		l := n.deviceList
		if strings.HasPrefix(complaint, "transport") {
			l = n.transportList
		} else if !strings.HasPrefix(complaint, "network device") {
			continue
		}
		if !strings.Contains(complaint, " not available") {
			continue
		}
		missing := fmt.Errorf("%s is %q, and UCX lacks some of that", l.source, l.text)
		mistyped := l == n.transportList && n.transports.Mistyped() != ""
		if l.kind == fromField || l.kind == fromVariable && (mistyped || n.wantsNetwork() && !c.HasNetwork()) {
			return engine.MissingError(missing, complaint)
		}
		n.warnings = append(n.warnings, fmt.Sprintf("%v (%s)", missing, complaint))
	}
	return nil
}
