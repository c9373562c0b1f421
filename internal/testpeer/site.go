package testpeer

import (
	"fmt"
	"testing"
)

// Site is a server at 192.0.2.1 and a client at 198.51.100.1, with a router at .2 of each network.
// Neither has a route to the other yet.
type Site struct{ Server, Router, Client Host }

// NewSite makes one, which goes when the test ends.
func NewSite(t testing.TB) (s Site) {
	s.Server = FirstHost(t)
	s.Router, s.Client = s.Server.Neighbor(t), s.Server.Neighbor(t)
	s.Server.IP, s.Client.IP = "192.0.2.1", "198.51.100.1"
	Cable(t, Port{s.Server, "eth0", s.Server.IP}, Port{s.Router, "in", "192.0.2.2"})
	Cable(t, Port{s.Client, "eth0", s.Client.IP}, Port{s.Router, "out", "198.51.100.2"})
	s.Router.Run(t, "echo 1 >/proc/sys/net/ipv4/ip_forward")
	return s
}

// RouteServer gives the server its default route.
func (s Site) RouteServer(t testing.TB) { s.Server.Run(t, "ip route add default via 192.0.2.2") }

// RouteClient gives the client its default route.
func (s Site) RouteClient(t testing.TB) { s.Client.Run(t, "ip route add default via 198.51.100.2") }

// NFT is the command that adds a chain of nftables rules.
func NFT(kind, hook, rules string) string {
	return fmt.Sprintf("nft 'table ip t { chain c { type %s hook %s priority 0; %s; }; }'", kind, hook, rules)
}

// OwnProcessIDs runs the command that follows it in a PID namespace, in which so many processes have run before.
func OwnProcessIDs(earlier int) []string {
	script := fmt.Sprintf(`i=0; while [ $((i += 1)) -le %d ]; do (:); done; "$@"; exit`, earlier)
	return []string{"unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", script, "sh"}
}
