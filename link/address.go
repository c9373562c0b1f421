package link

import (
	"fmt"
	"net"
	"strings"
)

const addressForms = "use host:port, tcp://host:port, unix:///path, or a Unix socket's path such as ./name"

// ParseAddress gives what net.Dial or net.Listen takes for an address as Dial takes it:
// "host:port", a Unix socket's path or "@name", "tcp://host:port", "unix:///path", and
// gRPC's other spellings of those. The network is "tcp" or "unix". With an error, it gives
// what Config.Dial would be passed.
func ParseAddress(text string) (network, addr string, err error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, ":")
	switch scheme = strings.ToLower(scheme); {
	case scheme == "unix" && rest != "" && rest != "//":
		return "unix", strings.TrimPrefix(rest, "//"), nil
	case scheme == "unix-abstract" && rest != "":
		return "unix", "@" + rest, nil
	case scheme == "tcp" && strings.HasPrefix(rest, "//"):
		return hostAndPort(strings.TrimSuffix(rest[len("//"):], "/"))
	case (scheme == "dns" || scheme == "passthrough") && strings.HasPrefix(rest, "///"):
		return hostAndPort(rest[len("///"):])
	case strings.HasPrefix(rest, "//") && !strings.Contains(scheme, "/"):
		return "tcp", text, fmt.Errorf("link: address %q needs a resolver or a protocol that ucxrx lacks: %s", text, addressForms)
	case (scheme == "dns" || scheme == "passthrough") && strings.Contains(rest, ":"): // else it is a host of that name
		return hostAndPort(rest)
	case strings.Contains(text, "/") || strings.HasPrefix(text, "@") || strings.HasSuffix(text, ".sock"):
		return "unix", text, nil
	}
	return hostAndPort(text)
}

func hostAndPort(text string) (network, addr string, _ error) {
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return "tcp", text, fmt.Errorf("link: %q is no address with a port: %s", text, addressForms)
	}
	return "tcp", text, nil
}
