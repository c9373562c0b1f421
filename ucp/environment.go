//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"fmt"
	"os"
	"strings"

	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// checkEnvironment finds the UCX_ variables that UCX would pass over, or fail on without naming them.
// One that is unknown is only worth a warning: it may be for another release, or for no UCX at all.
func checkEnvironment() (warnings []string, _ error) {
	for _, entry := range os.Environ() {
		variable, value, _ := strings.Cut(entry, "=")
		if meant := tuning.Meant(variable); meant != "" && meant != variable {
			return nil, fmt.Errorf("ucp: UCX knows no variable %s: write %s", variable, meant)
		}
		name, isUCXs := strings.CutPrefix(variable, "UCX_")
		if !isUCXs || name == "CONFIG_DIR" { // UCX reads that one, though it is no setting
			continue
		}
		switch takes, s := ucx.CheckSetting(name, value); s {
		case ucx.Invalid:
			return nil, fmt.Errorf("ucp: the variable %s cannot be %q: it takes %s", variable, value, takes)
		case ucx.NoElem:
			warnings = append(warnings, fmt.Sprintf("UCX %s knows no variable %s: \"ucx_info -c\" lists them", Version(), variable))
		}
	}
	return warnings, nil
}
