package grpclink

import (
	"fmt"
	"net"
	"strings"
)

// parseTarget gives link's address for a gRPC target, and the authority that grpc-go would send.
func parseTarget(target string) (addr, authority string, err error) {
	addr = target
	scheme, rest, _ := strings.Cut(target, ":")
	switch strings.ToLower(scheme) {
	case "unix":
		addr = strings.TrimPrefix(rest, "//")
		if addr != "" && !strings.HasPrefix(addr, "/") {
			addr = "./" + addr
		}
	case "unix-abstract":
		addr = "@" + rest
	case "dns", "passthrough":
		if strings.ContainsAny(rest, ":/") { // else it is a host of that name
			addr = strings.TrimPrefix(rest, "///")
		}
	}
	if strings.Contains(target, "://") && (addr == target || strings.HasPrefix(addr, "//")) {
		return "", "", fmt.Errorf("grpclink: target %q needs a resolver, and there are none: use host:port or unix:path", target)
	}
	if strings.Contains(addr, "/") || strings.HasPrefix(addr, "@") {
		return addr, "localhost", nil
	}
	host, port, err := net.SplitHostPort(addr)
	switch {
	case err != nil || port == "":
		return "", "", fmt.Errorf("grpclink: target %q is no address with a port: use host:port or unix:path", target)
	case host == "":
		addr = "localhost" + addr
	}
	return addr, addr, nil
}
