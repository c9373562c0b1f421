//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// resolve checks the config, and adds the defaults.
func (cfg Config) resolve() (ucx.Settings, error) {
	chosen, err := tuning.Respell(cfg.Settings)
	if err != nil {
		return "", err
	}
	if len(cfg.Transports) > 0 {
		chosen["TLS"] = strings.ToLower(tuning.List(cfg.Transports))
	}
	if len(cfg.Devices) > 0 {
		chosen["NET_DEVICES"] = tuning.List(cfg.Devices)
	}
	cfg.addDefaults(chosen)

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

// namesMissing reports whether UCX went on without something that cfg names. Only
// its warning says which of its names and aliases it could not resolve.
func (cfg Config) namesMissing(ucxLog string) bool {
	for warning := range strings.SplitSeq(ucxLog, "; ") {
		if strings.Contains(warning, " not available") &&
			(len(cfg.Transports) > 0 && strings.HasPrefix(warning, "transport") ||
				len(cfg.Devices) > 0 && strings.HasPrefix(warning, "network device")) {
			return true
		}
	}
	return false
}
