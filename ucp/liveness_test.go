package ucp_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/internal/ucxfix"
	"github.com/ucxrx/ucxrx/ucp"
)

var asProcess1 = strings.Fields("unshare --pid --fork --mount-proc --kill-child")

// overKeepalives is long enough for UCX to check on a peer twice.
const overKeepalives = 1200 * time.Millisecond

func TestWorkersOfOnePodShareMemoryAndSeeADeath(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server, client []string
		endpoint       ucp.EndpointConfig
	}{
		"other process ids":  {server: tp.OwnProcessIDs(100), client: tp.OwnProcessIDs(200)},
		"both are process 1": {server: asProcess1, client: asProcess1},
		// Here UCX sends no keepalives, so only the lifeline can show the death.
		"without failure detection": {asProcess1, asProcess1, ucp.EndpointConfig{NoFailureDetection: true}},
	} {
		onHosts(t, name, func(t *testing.T) {
			tp.NeedsFix(t, ucxfix.ProcessIDs)
			pod := tp.FirstHost(t)
			server, client := startOn(t, pod, ucp.Config{}, c.server...), startOn(t, pod, ucp.Config{}, c.client...)
			client.Connect(tp.Target{Address: server.Address, Endpoint: c.endpoint})
			require.Equal(t, "sysv", client.Transports()[0])
			passes(t, client, server)
			time.Sleep(overKeepalives)
			passes(t, client, server)

			ended := client.EndpointError()
			server.Reap()
			killed := time.Now()
			require.ErrorContains(t, tp.Await(t, ended), "peer is gone")
			require.Less(t, time.Since(killed), tp.Promised(200*time.Millisecond))
			require.ErrorContains(t, tp.Await(t, client.Send(tp.Msg{Tag: 1})), "peer is gone")
			tp.Eventually(t, tp.Patience, "Connect refuses, once the kernel has done with the process", func() bool {
				err := client.TryConnect(server.Address)
				return err != nil && strings.Contains(err.Error(), "peer is gone")
			})
		})
	}
}

// The server has no endpoint of the program's, and so no lifeline.
func TestWorkerForgetsADeadSenderOfItsPod(t *testing.T) {
	t.Parallel()
	onHosts(t, "both are process 1", func(t *testing.T) {
		tp.NeedsFix(t, ucxfix.ProcessIDs)
		pod := tp.FirstHost(t)
		server := startOn(t, pod, ucp.Config{}, asProcess1...)
		segments := func() []string { return strings.Fields(pod.Output(t, "awk 'NR > 1 { print $2 }' /proc/sysvipc/shm")) }
		servers := segments()
		client := startOn(t, pod, ucp.Config{}, asProcess1...)
		clients := slices.DeleteFunc(segments(), func(id string) bool { return slices.Contains(servers, id) })
		require.NotEmpty(t, clients)
		client.Connect(tp.Target{Address: server.Address})
		passes(t, client, server)
		client.Reap()
		tp.Eventually(t, tp.Patience, "the server lets go of the client's segments", func() bool {
			return !slices.ContainsFunc(segments(), func(id string) bool { return slices.Contains(clients, id) })
		})
	})
}

func TestNeighborsThatCannotShareMemoryUseTCP(t *testing.T) {
	t.Parallel()
	meet := func(t *testing.T, server, client *tp.Peer, ip string) {
		connectsBothWays(t, server, client)
		require.Equal(t, []string{"tcp"}, client.Transports())
		dialsBothWays(t, server, client, ip)
		require.Equal(t, []string{"tcp"}, client.Transports())
	}
	onHosts(t, "other networks", func(t *testing.T) {
		hosts := tp.Networks(t)
		meet(t, startOn(t, hosts[0], ucp.Config{}), startOn(t, hosts[1], ucp.Config{}), hosts[0].IP)
	})
	onHosts(t, "other users", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("being another user needs root")
		}
		cfg := ucp.Config{Devices: []string{"lo"}}
		meet(t, withPool(tp.Start(t, tp.Setup{UCX: cfg})), withPool(tp.Start(t, tp.Setup{UCX: cfg}, asNobody...)), "127.0.0.1")
	})
	onHosts(t, "other process ids, without the fixes", func(t *testing.T) {
		pod, unfixed := tp.FirstHost(t), slices.Concat(asProcess1, []string{"env", "UCXRX_FIXES=n"})
		server, client := startOn(t, pod, ucp.Config{}, unfixed...), startOn(t, pod, ucp.Config{}, unfixed...)
		connectsBothWays(t, server, client)
		require.Equal(t, []string{"tcp"}, client.Transports())

		onlyMemory := ucp.Config{Transports: []string{"sm"}}
		server, client = startOn(t, pod, onlyMemory, unfixed...), startOn(t, pod, onlyMemory, tp.OwnProcessIDs(100)...)
		require.ErrorContains(t, client.TryConnect(server.Address), "another PID namespace")
	})
}

// The message takes longer than the ConnectTimeout of the endpoints at both its ends.
func TestSlowFirstMessageArrives(t *testing.T) {
	t.Parallel()
	type ends struct{ sender, receiver *tp.Peer }
	byAddress := func(_ *testing.T, e ends, _ string, cfg ucp.EndpointConfig) {
		e.sender.Connect(tp.Target{Address: e.receiver.Address, Endpoint: cfg})
		e.receiver.Connect(tp.Target{Address: e.sender.Address, Endpoint: cfg})
	}
	fromListener := func(t *testing.T, e ends, ip string, cfg ucp.EndpointConfig) {
		port := e.sender.Listen(":0")
		accepted := e.sender.Accept(cfg)
		require.NoError(t, tp.Await(t, e.receiver.Dial(tp.Target{HostPort: ip + ":" + port, Endpoint: cfg})))
		require.NoError(t, tp.Await(t, accepted))
	}
	for name, c := range map[string]struct {
		meet     func(*testing.T, ends, string, ucp.EndpointConfig)
		endpoint ucp.EndpointConfig
		defaults bool
	}{
		"by address":                {meet: byAddress, defaults: true},
		"from a listener":           {meet: fromListener},
		"without failure detection": {meet: byAddress, endpoint: ucp.EndpointConfig{NoFailureDetection: true}},
	} {
		onHosts(t, name, func(t *testing.T) {
			large := tp.Msg{Tag: 1, Size: 38 * mib}
			if !c.defaults || !tp.Full() {
				large.Size, c.endpoint.ConnectTimeout = 5*mib, 3*time.Second
			}
			hosts := tp.Hosts(t)
			hosts[0].Run(t, "tc qdisc add dev eth0 root tbf rate 10mbit burst 32kb latency 50ms")
			e := ends{startOn(t, hosts[0], ucp.Config{}), startOn(t, hosts[1], ucp.Config{})}
			c.meet(t, e, hosts[0].IP, c.endpoint)
			require.NoError(t, tp.Await(t, e.sender.Send(large)))
			require.Equal(t, []tp.Msg{large}, e.receiver.Receive(1))
			passes(t, e.receiver, e.sender)
		})
	}
}
