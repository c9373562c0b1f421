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
	transports := tuning.ReadTransports(list)
	if name := transports.Mistyped(); typed && name != "" {
		return a, fmt.Errorf("link: UCX.Transports has %q, which is no transport: use names such as sm, rc and tcp", name)
	}
	a.socket = transports.AllowsTCP()
	others := slices.DeleteFunc(transports.Names, func(name string) bool { return tuning.Family(name) == "tcp" })
	switch {
	case transports.Denies:
		a.ucx = "^" + strings.Join(append(others, "tcp"), ",")
	case slices.Contains(others, "all"):
		a.ucx = "^tcp"
	default:
		a.ucx = strings.Join(others, ",")
	}
	return a, nil
}
