package setup

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ucxrx/ucxrx/internal/tuning"
	"github.com/ucxrx/ucxrx/ucp"
)

// families are the beginnings of UCX's names for transports. With them, a mistyped name
// can be told from one that this host lacks, even in a build without UCX.
var families = strings.Fields("all tcp self sm shm mm posix sysv xpmem cma knem ib rc dc ud srd gga ugni cuda gdr rocm ze")

// allowed is what the user's list of transports leaves to link. In it, "tcp" stands for the socket.
type allowed struct {
	socket bool
	ucx    string // the list for UCX, which never has its TCP; empty if nothing is left
	given  string // for messages
}

// readTransports takes a config whose Settings have been respelt.
func readTransports(cfg ucp.Config) (allowed, error) {
	source, list := "UCX.Transports", strings.Join(cfg.Transports, ",")
	typed := list != ""
	if !typed {
		source, list = "UCX_TLS", cmp.Or(cfg.Settings["TLS"], os.Getenv("UCX_TLS"))
	}
	a := allowed{given: fmt.Sprintf("%s is %q", source, list)}
	list, denies := strings.CutPrefix(strings.ToLower(strings.TrimSpace(list)), "^")
	var others []string
	for _, name := range tuning.Names(list) {
		name = strings.TrimPrefix(name, `\`)
		family := name[:strings.IndexAny(name+":", "_:")]
		switch {
		case typed && !slices.Contains(families, family):
			return a, fmt.Errorf("link: UCX.Transports has %q, which is no transport: use names such as sm, rc and tcp", name)
		case family == "tcp":
			a.socket = a.socket || name == "tcp"
		default:
			others = append(others, name)
		}
	}
	switch {
	case denies:
		a.socket, a.ucx = !a.socket, "^"+strings.Join(append(others, "tcp"), ",")
	case strings.TrimSpace(list) == "" || slices.Contains(others, "all"):
		a.socket, a.ucx = true, "^tcp"
	default:
		a.ucx = strings.Join(others, ",")
	}
	return a, nil
}
