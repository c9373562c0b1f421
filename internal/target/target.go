// Package target reads the address of a server, as link, grpclink and rxbench take it.
package target

import (
	"fmt"
	"net"
	"strings"
)

// Target is what net.Dial takes. Its Network is "tcp" or "unix".
type Target struct{ Network, Address string }

const forms = "use host:port, tcp://host:port, unix:///path, or a Unix socket's path such as ./name"

// Parse takes "host:port", a Unix socket's path or "@name", and the URLs that gRPC has for
// them. With an error, it gives what a dialer of the user's own may still understand.
func Parse(text string) (Target, error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, ":")
	switch scheme = strings.ToLower(scheme); {
	case scheme == "unix" && rest != "" && rest != "//":
		return Target{"unix", strings.TrimPrefix(rest, "//")}, nil
	case scheme == "unix-abstract" && rest != "":
		return Target{"unix", "@" + rest}, nil
	case scheme == "tcp" && strings.HasPrefix(rest, "//"):
		return hostAndPort(strings.TrimSuffix(rest[len("//"):], "/"))
	case (scheme == "dns" || scheme == "passthrough") && strings.HasPrefix(rest, "///"):
		return hostAndPort(rest[len("///"):])
	case strings.HasPrefix(rest, "//") && !strings.Contains(scheme, "/"):
		return Target{"tcp", text}, fmt.Errorf("address %q needs a resolver or a protocol that ucxrx lacks: %s", text, forms)
	case (scheme == "dns" || scheme == "passthrough") && strings.Contains(rest, ":"): // else it is a host of that name
		return hostAndPort(rest)
	case strings.Contains(text, "/") || strings.HasPrefix(text, "@") || strings.HasSuffix(text, ".sock"):
		return Target{"unix", text}, nil
	}
	return hostAndPort(text)
}

func hostAndPort(text string) (Target, error) {
	t := Target{"tcp", text}
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return t, fmt.Errorf("%q is no address with a port: %s", text, forms)
	}
	return t, nil
}
