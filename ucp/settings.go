//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/errs"
	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// resolve checks the config and the environment, and adds the defaults.
func (cfg Config) resolve() (resolved engine.Config, n *network, err error) {
	chosen, err := tuning.Respell(cfg.Settings)
	if err != nil {
		return resolved, nil, errs.Setting{Cause: err}
	}
	n = new(network)
	if n.warnings, err = checkEnvironment(); err != nil {
		return resolved, nil, errs.Setting{Cause: err}
	}
	configured := sync.OnceValue(ucx.ReadConfigured)
	n.transportList = findList("TLS", "Config.Transports", cfg.Transports, chosen, configured)
	n.deviceList = findList("NET_DEVICES", "Config.Devices", cfg.Devices, chosen, configured)
	if err := n.choose(); err != nil {
		return resolved, nil, err
	}
	resolved = engine.Config{Transports: n.transports, RMA: cfg.RMA, NativePeers: cfg.NativePeers}
	if resolved.Devices, err = engine.PlanDevices(n.devices, cfg.NativePeers); err != nil {
		return resolved, nil, err
	}
	chosen["TLS"], chosen["NET_DEVICES"] = n.transports.String(), resolved.Devices.List
	cfg.addDefaults(chosen)
	if resolved.Settings, err = spell(chosen); err != nil {
		return resolved, nil, errs.Setting{Cause: err}
	}
	return resolved, n, nil
}

// spell checks each setting, and names it as the loaded UCX does.
func spell(chosen map[string]string) (ucx.Settings, error) {
	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		value := chosen[name]
		if strings.ContainsRune(name+value, 0) {
			return "", fmt.Errorf("ucp: setting %q contains a NUL byte: remove it", name)
		}
		text, s := ucx.CheckSetting(name, value)
		switch s {
		case ucx.OK:
			list.WriteString(text + "\x00" + value + "\x00")
		case ucx.NoElem:
			return "", fmt.Errorf("ucp: UCX %s has no setting %q: \"ucx_info -c\" lists them", Version(), name)
		default:
			return "", fmt.Errorf("ucp: setting %s cannot be %q: it takes %s", name, value, text)
		}
	}
	return ucx.Settings(list.String()), nil
}

// addDefaults adds those that neither chosen nor the environment has.
func (cfg Config) addDefaults(chosen map[string]string) {
	isSet := func(name string) bool { return chosen[name] != "" || os.Getenv("UCX_"+name) != "" }
	defaults, segments := tuning.Defaults(ucx.Loaded().Minor), tuning.LargeSegments()
	// One segment size must fit the other, so a user who sets either gets UCX's default for the rest.
	if !cfg.NativePeers && !slices.ContainsFunc(slices.Collect(maps.Keys(segments)), isSet) {
		maps.Copy(defaults, segments)
	}
	for name, value := range defaults {
		if !isSet(name) {
			chosen[name] = value
		}
	}
}
