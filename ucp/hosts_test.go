package ucp_test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// onHosts runs f as a parallel subtest, for hosts that it makes.
func onHosts(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		tp.NeedsFix(t, ucxfix.Guard)
		if tp.OnRDMA() {
			t.Skip("these hosts have only TCP between them")
		}
		f(t)
	})
}

// startOn starts a peer with a pool.
func startOn(t *testing.T, h tp.Host, cfg ucp.Config, wrapper ...string) *tp.Peer {
	return withPool(tp.Start(t, tp.Setup{UCX: cfg}, append(h.Enter(), wrapper...)...))
}

func withPool(peer *tp.Peer) *tp.Peer {
	peer.StartPool(rxpool.Config{})
	return peer
}

// passes sends a small and a large message, over the endpoint that from has.
func passes(t *testing.T, from, to *tp.Peer) {
	t.Helper()
	msgs := []tp.Msg{{Tag: 1, Size: 8}, {Tag: 2, Size: mib}}
	require.NoError(t, tp.Await(t, from.Send(msgs...)))
	require.ElementsMatch(t, msgs, to.Receive(len(msgs)))
}

// connectsBothWays has the server answer by the client's address.
func connectsBothWays(t *testing.T, server, client *tp.Peer) {
	t.Helper()
	client.Connect(tp.Target{Address: server.Address})
	passes(t, client, server)
	server.Connect(tp.Target{Address: client.Address})
	passes(t, server, client)
}

// connectAndSend gives the error of whichever fails.
func connectAndSend(t *testing.T, server, client *tp.Peer) error {
	if err := client.TryConnect(server.Address); err != nil {
		return err
	}
	return tp.Await(t, client.Send(tp.Msg{Tag: 1}))
}

func dialsBothWays(t *testing.T, server, client *tp.Peer, ip string) {
	t.Helper()
	port := server.Listen(net.JoinHostPort(ip, "0"))
	accepted := server.Accept(ucp.EndpointConfig{})
	require.NoError(t, tp.Await(t, client.Dial(tp.Target{HostPort: net.JoinHostPort(ip, port)})))
	require.NoError(t, tp.Await(t, accepted))
	passes(t, client, server)
	passes(t, server, client)
}

// deadEnd adds a card that leads nowhere.
func deadEnd(t *testing.T, h tp.Host, device, network string) {
	h.Run(t, fmt.Sprintf("ip link add %[1]s type veth peer name %[1]s-end; ip address add %[2]s dev %[1]s; ip link set %[1]s up; ip link set %[1]s-end up", device, network))
	h.AwaitCarrier(t, device)
}

// bridge puts an address on a new bridge, which has a card as its one port.
func bridge(t *testing.T, h tp.Host, name, card, network string) {
	h.Run(t, fmt.Sprintf("ip link add %[1]s type bridge; ip address flush dev %[2]s; ip link set %[2]s master %[1]s; ip address add %[3]s dev %[1]s; ip link set %[1]s up", name, card, network))
	h.AwaitCarrier(t, name)
}

func addDocker(t *testing.T, hosts ...tp.Host) {
	for _, h := range hosts {
		deadEnd(t, h, "veth0", "10.9.9.9/32")
		bridge(t, h, "docker0", "veth0", "172.17.0.1/16")
	}
}

// manyDevices adds devices that are up, each on a network of its own.
func manyDevices(t *testing.T, h tp.Host, n int) {
	var batch strings.Builder
	for i := range n / 2 {
		fmt.Fprintf(&batch, "link add a%[1]d type veth peer name z%[1]d\n", i)
		fmt.Fprintf(&batch, "address add 10.1.%[1]d.1/24 dev a%[1]d\naddress add 10.2.%[1]d.1/24 dev z%[1]d\nlink set a%[1]d up\nlink set z%[1]d up\n", i)
	}
	h.Run(t, "ip -batch - <<END\n"+batch.String()+"END")
	h.AwaitCarrier(t, fmt.Sprint("z", n/2-1))
}

// layout builds two hosts. The first has the IP at which it is dialed.
type layout func(*testing.T) (server, client tp.Host)

func cabled(change func(t *testing.T, server, client tp.Host)) layout {
	return func(t *testing.T) (server, client tp.Host) {
		hosts := tp.Hosts(t)
		change(t, hosts[0], hosts[1])
		return hosts[0], hosts[1]
	}
}

func routed(change func(*testing.T, tp.Site)) layout {
	return func(t *testing.T) (server, client tp.Host) {
		s := tp.NewSite(t)
		s.RouteClient(t)
		change(t, s)
		return s.Server, s.Client
	}
}

var (
	withDocker = cabled(func(t *testing.T, server, client tp.Host) { addDocker(t, server, client) })
	bridged    = cabled(func(t *testing.T, server, client tp.Host) {
		bridge(t, server, "br0", "eth0", server.IP+"/24")
		bridge(t, client, "br0", "eth0", client.IP+"/24")
	})
	behindNAT = routed(func(t *testing.T, s tp.Site) { s.Router.Run(t, tp.NFT("nat", "postrouting", "masquerade")) })
)

func TestWorkersConnectWhereverAPlainSocketDoes(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]layout{
		"docker0 on both": withDocker,
		"on a bridge":     bridged,
		"behind NAT":      behindNAT,
		"second cards": cabled(func(t *testing.T, server, client tp.Host) {
			deadEnd(t, server, "a0", "10.1.0.1/24")
			deadEnd(t, server, "z0", "10.2.0.1/24")
			client.Run(t, "ip route add default via "+server.IP+"9") // which nobody has
		}),
		"routed, with docker0 and a second card": routed(func(t *testing.T, s tp.Site) {
			s.RouteServer(t)
			addDocker(t, s.Server, s.Client)
			deadEnd(t, s.Server, "a0", "10.1.0.1/24")
		}),
		"two networks that only look alike": routed(func(t *testing.T, s tp.Site) {
			s.RouteServer(t)
			deadEnd(t, s.Server, "a0", "10.1.0.1/24")
			deadEnd(t, s.Client, "a0", "10.1.0.2/24")
		}),
		"a firewall at the client": routed(func(t *testing.T, s tp.Site) {
			s.RouteServer(t)
			s.Client.Run(t, tp.NFT("filter", "input", "policy drop; ct state established accept"))
		}),
		"a card's second address": cabled(func(t *testing.T, server, _ tp.Host) {
			server.Run(t, "ip address flush dev eth0; ip address add 10.1.0.1/24 dev eth0; ip address add "+server.IP+"/24 dev eth0")
		}),
		"only IPv6 in common": func(t *testing.T) (server, client tp.Host) {
			hosts := tp.Hosts(t)
			hosts[0].Run(t, "ip address add fd00::1/64 dev eth0 nodad")
			hosts[1].Run(t, "ip -4 address flush dev eth0; ip address add fd00::2/64 dev eth0 nodad")
			hosts[0].IP = "fd00::1"
			return hosts[0], hosts[1]
		},
	} {
		// UCX takes devices in the order of /sys, which differs for each new host.
		for round := range tp.Scaled(1, 10) {
			onHosts(t, fmt.Sprint(name, "/", round), func(t *testing.T) {
				serverHost, clientHost := build(t)
				server, client := startOn(t, serverHost, ucp.Config{}), startOn(t, clientHost, ucp.Config{})
				connectsBothWays(t, server, client)
				dialsBothWays(t, server, client, serverHost.IP)
			})
		}
	}
}

func TestClientBehindNATConnectsAfterAnAttemptThatFailed(t *testing.T) {
	t.Parallel()
	onHosts(t, "the server was shut off", func(t *testing.T) {
		serverHost, clientHost := behindNAT(t)
		server, client := startOn(t, serverHost, ucp.Config{}), startOn(t, clientHost, ucp.Config{})
		serverHost.Run(t, tp.NFT("filter", "input", "ip protocol tcp reject with tcp reset"))
		require.ErrorContains(t, connectAndSend(t, server, client), "nothing took a connection")
		serverHost.Run(t, "nft flush ruleset")
		for range 3 { // each replaces the endpoints before
			connectsBothWays(t, server, client)
		}
	})
}

// Keepalives come so often here that many cross the close of their endpoint.
func TestClientBehindNATReconnectsAfterEitherEndHasClosed(t *testing.T) {
	t.Parallel()
	for _, closer := range []string{"client", "server"} {
		onHosts(t, closer, func(t *testing.T) {
			serverHost, clientHost := behindNAT(t)
			cfg := ucp.Config{Settings: map[string]string{"KEEPALIVE_INTERVAL": "100us"}}
			server, client := startOn(t, serverHost, cfg), startOn(t, clientHost, cfg)
			for range tp.Scaled(60, 600) {
				connectsBothWays(t, server, client)
				map[string]*tp.Peer{"client": client, "server": server}[closer].Disconnect()
			}
		})
	}
}

func TestEmptyHostListensOnIPv6WhereThereIsNothingElse(t *testing.T) {
	t.Parallel()
	onHosts(t, "two hosts", func(t *testing.T) {
		hosts := tp.Hosts(t)
		for i, h := range hosts {
			h.Run(t, fmt.Sprintf("ip -4 address flush dev eth0; ip address add fd00::%d/64 dev eth0 nodad", i+1))
		}
		server, client := startOn(t, hosts[0], ucp.Config{}), startOn(t, hosts[1], ucp.Config{})
		server.Listen("0.0.0.0:0")
		port := server.Listen(":0")
		server.Accept(ucp.EndpointConfig{})
		require.NoError(t, tp.Await(t, client.Dial(tp.Target{HostPort: "[fd00::1]:" + port})))
		passes(t, client, server)
	})
}

// Their workers have a transport on each device, since other programs must be able to read their addresses.
func TestNativePeersLeaveDockersBridgeOutAndUseAHostsOwn(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]layout{"docker0 on both": withDocker, "on a bridge": bridged} {
		for round := range tp.Scaled(1, 10) {
			onHosts(t, fmt.Sprint(name, "/", round), func(t *testing.T) {
				serverHost, clientHost := build(t)
				cfg := ucp.Config{NativePeers: true}
				server, client := startOn(t, serverHost, cfg), startOn(t, clientHost, cfg)
				connectsBothWays(t, server, client)
				dialsBothWays(t, server, client, serverHost.IP)
			})
		}
	}
}

func TestNamedDevicesWin(t *testing.T) {
	t.Parallel()
	second := []string{"eth1"}
	for name, c := range map[string]struct {
		server, client []string
		want           string
	}{
		"none: a shared network beats the default route": {nil, nil, "10.1.0.1"},
		"at the server":       {[]string{"eth0"}, nil, "192.0.2.1"},
		"at the client":       {nil, []string{"eth0"}, "192.0.2.1"},
		"at both":             {second, second, "10.1.0.1"},
		"several at each":     {[]string{"lo", "eth0"}, []string{"eth0", "eth1"}, "192.0.2.1"},
		"in another spelling": {[]string{" ETH0 "}, []string{"all"}, "192.0.2.1"},
	} {
		onHosts(t, name, func(t *testing.T) {
			s := tp.NewSite(t)
			s.RouteServer(t)
			s.RouteClient(t)
			tp.Cable(t, tp.Port{Host: s.Server, Device: "eth1", IP: "10.1.0.1"}, tp.Port{Host: s.Client, Device: "eth1", IP: "10.1.0.2"})
			connectsBothWays(t, startOn(t, s.Server, ucp.Config{Devices: c.server}), startOn(t, s.Client, ucp.Config{Devices: c.client}))
			peers := s.Client.Output(t, "ss -Htn state established | awk '{ print $4 }'")
			require.Regexp(t, `^(`+c.want+`:\d+\n)+$`, peers)
		})
	}
}

func TestPortIsShutOnDevicesThatAreNotNamed(t *testing.T) {
	t.Parallel()
	onHosts(t, "two are named", func(t *testing.T) {
		hosts := tp.Hosts(t)
		deadEnd(t, hosts[0], "a0", "10.1.0.1/24")
		server := startOn(t, hosts[0], ucp.Config{Devices: []string{"lo", "a0"}})
		client := startOn(t, hosts[1], ucp.Config{})
		client.Connect(tp.Target{Address: ucp.WithIP(server.Address, hosts[0].IP)})
		require.ErrorContains(t, tp.Await(t, client.Send(tp.Msg{Tag: 1})), "nothing took a connection at "+hosts[0].IP)

		err := tp.Await(t, tp.Go(server.Process, "Listen", hosts[0].IP+":0", new(string)))
		require.ErrorContains(t, err, "is on eth0, and the context uses only lo, a0")
	})
}

func TestDevicesThatComeAndGoSpoilNoNewWorker(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]ucp.Config{"default": {}, "named": {Devices: []string{"a0", "eth0"}}, "NativePeers": {NativePeers: true}} {
		onHosts(t, "one goes/"+name, func(t *testing.T) {
			hosts := tp.Hosts(t)
			deadEnd(t, hosts[0], "a0", "10.1.0.1/24")
			server := startOn(t, hosts[0], cfg)
			hosts[0].Run(t, "ip link del a0")
			server.ReplaceWorker()
			connectsBothWays(t, server, startOn(t, hosts[1], ucp.Config{NativePeers: cfg.NativePeers}))
		})
	}
	onHosts(t, "one comes", func(t *testing.T) {
		first := tp.FirstHost(t)
		second := first.Neighbor(t)
		server, client := startOn(t, first, ucp.Config{}), startOn(t, second, ucp.Config{})
		tp.Cable(t, tp.Port{Host: first, Device: "eth0", IP: "192.0.2.1"}, tp.Port{Host: second, Device: "eth0", IP: "192.0.2.2"})
		server.ReplaceWorker()
		connectsBothWays(t, server, client)
		dialsBothWays(t, server, client, "192.0.2.1")
	})
}

func TestHostWithHundredsOfDevices(t *testing.T) {
	t.Parallel()
	onHosts(t, "130", func(t *testing.T) {
		hosts := tp.Hosts(t)
		manyDevices(t, hosts[0], 130)
		server, client := startOn(t, hosts[0], ucp.Config{}), startOn(t, hosts[1], ucp.Config{})
		connectsBothWays(t, server, client)
		dialsBothWays(t, server, client, hosts[0].IP)

		native := ucp.Config{NativePeers: true}
		connectsBothWays(t, startOn(t, hosts[0], native), startOn(t, hosts[0], native))
		startOn(t, hosts[0], ucp.Config{}, "env", "UCXRX_FIXES=n")
	})
	onHosts(t, "260", func(t *testing.T) {
		h := tp.FirstHost(t)
		manyDevices(t, h, 260)
		for _, cfg := range []ucp.Config{tp.Config("tcp"), native("tcp")} {
			connectsBothWays(t, startOn(t, h, cfg), startOn(t, h, cfg))
		}
		if !strings.HasPrefix(ucp.Version(), "1.22.") {
			unfixed := tp.Spawn(t, "peer", append(h.Enter(), "env", "UCXRX_FIXES=n")...)
			require.ErrorContains(t, tp.Await(t, tp.Go(unfixed, "Open", tp.Setup{UCX: tp.Config("tcp")}, new(ucp.Address))), "261 network devices")
		}
	})
}

func TestNoWayToThePeerIsNamedWithinSeconds(t *testing.T) {
	t.Parallel()
	dial := func(hostPort string) func(*testing.T, *tp.Peer, *tp.Peer) error {
		return func(t *testing.T, server, client *tp.Peer) error {
			server.Listen(":7000")
			server.Accept(ucp.EndpointConfig{})
			return tp.Await(t, client.Dial(tp.Target{HostPort: hostPort}))
		}
	}
	firewall := func(rules string) layout {
		return cabled(func(t *testing.T, server, _ tp.Host) { server.Run(t, tp.NFT("filter", "input", rules)) })
	}
	const toLink = `.*(NAT.*firewall|firewall.*NAT).*TCP_PORT_RANGE.*package link`
	for name, c := range map[string]struct {
		build layout
		reach func(t *testing.T, server, client *tp.Peer) error
		want  string
	}{
		"no route": {func(t *testing.T) (server, client tp.Host) {
			s := tp.NewSite(t)
			addDocker(t, s.Server, s.Client)
			return s.Server, s.Client
		}, connectAndSend, `unreachable.*192.0.2.1 \(no route\), 172.17.0.1 \(this host has it too\).*UCX_NET_DEVICES`},
		"every address refuses": {cabled(func(t *testing.T, server, _ tp.Host) {
			server.Run(t, "ip address add 192.0.2.11/24 dev eth0; "+tp.NFT("filter", "input", "ip protocol tcp reject with tcp reset"))
		}), connectAndSend, `192.0.2.1:\d+ \(connection refused\), 192.0.2.11:\d+ \(connection refused\)` + toLink},
		"a firewall drops all":     {firewall("policy drop"), connectAndSend, `nothing took a connection at 192.0.2.1:\d+` + toLink},
		"a firewall drops a dial":  {firewall("policy drop"), dial("192.0.2.1:7000"), `dial 192.0.2.1:7000: nothing took the connection.*firewall`},
		"only the listener passes": {firewall("policy drop; tcp dport 7000 accept"), dial("192.0.2.1:7000"), `listener accepted.*at 192.0.2.1:\d+` + toLink},
		"a published port": {routed(func(t *testing.T, s tp.Site) {
			s.RouteServer(t)
			s.Router.Run(t, tp.NFT("nat", "prerouting", "tcp dport 8000 dnat to 192.0.2.1:7000"))
		}), dial("198.51.100.2:8000"), `listener accepted.*at 198.51.100.2:\d+` + toLink},
	} {
		onHosts(t, name, func(t *testing.T) {
			serverHost, clientHost := c.build(t)
			server, client := startOn(t, serverHost, ucp.Config{}), startOn(t, clientHost, ucp.Config{})
			start := time.Now()
			err := c.reach(t, server, client)
			require.Error(t, err)
			require.Regexp(t, c.want, err.Error())
			require.Less(t, time.Since(start), tp.Promised(12*time.Second))
		})
	}
}

// With a transport on each device, the end with the lower address opens the second connection: here the server.
func TestDialFromBehindNATWithNativePeersNamesNAT(t *testing.T) {
	t.Parallel()
	onHosts(t, "the server is lower", func(t *testing.T) {
		serverHost, clientHost := behindNAT(t)
		cfg := ucp.Config{NativePeers: true}
		server, client := startOn(t, serverHost, cfg), startOn(t, clientHost, cfg)
		port := server.Listen(":0")
		server.Accept(ucp.EndpointConfig{})
		err := tp.Await(t, client.Dial(tp.Target{HostPort: serverHost.IP + ":" + port}))
		require.Error(t, err)
		require.Regexp(t, `between 198.51.100.1 and 192.0.2.1.*NAT.*package link`, err.Error())
	})
}
