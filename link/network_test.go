package link_test

import (
	"context"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// These deploy nodes that have no settings on networks that are not flat.

// visit has c dial, call and close, and gives its first transport.
func (c child) visit(addr string) string {
	return tp.Call[string](c.Process, "Visit", Visit{addr, tp.Patience})
}

// Proxy passes on what comes to its first address to its second.
func (r *remote) Proxy(addrs [2]string, _ *bool) error {
	l, err := net.Listen("tcp", addrs[0])
	if err != nil {
		return err
	}
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // the nodes see a failure
		_ = to.Close()
	}
	go func() {
		for front, err := l.Accept(); err == nil; front, err = l.Accept() {
			if back, err := net.Dial("tcp", addrs[1]); err == nil {
				go pass(front, back)
				go pass(back, front)
			}
		}
	}()
	return nil
}

const atServer, atRouter = "192.0.2.1:7000", "198.51.100.2:8000"

func TestWorksWhereverAPlainSocketDoes(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(*testing.T, tp.Site) (addr string){
		"firewalls": func(t *testing.T, s tp.Site) string {
			s.RouteServer(t)
			s.RouteClient(t)
			s.Server.Run(t, tp.NFT("filter", "input", "policy drop; tcp dport 7000 accept"))
			s.Client.Run(t, tp.NFT("filter", "input", "policy drop; tcp sport 7000 accept"))
			return atServer
		},
		"a published port": func(t *testing.T, s tp.Site) string {
			s.RouteServer(t)
			s.Router.Run(t, tp.NFT("nat", "prerouting", "tcp dport 8000 dnat to "+atServer))
			return atRouter
		},
		"a client behind NAT": func(t *testing.T, s tp.Site) string {
			s.RouteClient(t)
			s.Router.Run(t, tp.NFT("nat", "postrouting", "masquerade"))
			return atServer
		},
		"a proxy": func(t *testing.T, s tp.Site) string {
			tp.Call[bool](tp.Spawn(t, "node", s.Router.Enter()...), "Proxy", [2]string{atRouter, atServer})
			return atRouter
		},
		"three cards": func(t *testing.T, s tp.Site) string {
			s.RouteServer(t)
			s.RouteClient(t)
			for _, h := range []tp.Host{s.Server, s.Client} {
				tp.Cable(t, tp.Port{Host: h, Device: "a0", IP: "172.17.0.1"}, tp.Port{Host: h, Device: "z0", IP: "10.0.0.1"})
			}
			return atServer
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if tp.RanWithDefaults(t) {
				return
			}
			s := tp.NewSite(t)
			addr := build(t, s)
			server, client := startChild(t, Setup{}, s.Server.Enter()...), startChild(t, Setup{}, s.Client.Enter()...)
			server.start("Echo")
			tp.Call[string](server.Process, "Listen", atServer)
			for range 10 {
				require.Equal(t, "tcp", client.visit(addr))
			}
			tp.Call[bool](client.Process, "Dial", addr)
			tp.Call[int](client.Process, "Run", Job{N: len(edgeSizes), Sizes: edgeSizes, Calls: true})
		})
	}
}

func TestHostsThatLackSomethingUseTheSocket(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setup         Setup
		before, after string // scripts for both hosts, around the making of their nodes
	}{
		"an absent RDMA device": {setup: Setup{UCX: ucp.Config{Transports: []string{"rc", "tcp"}, Devices: []string{"mlx5_9:1"}}}},
		"no sys":                {before: "mount -t tmpfs tmpfs /sys"},
		"a deleted interface":   {before: "ip link add a0 type veth peer name a1; ip address add 10.0.0.1/24 dev a0; ip link set a0 up; ip link set a1 up", after: "ip link del a0"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if tp.RanWithDefaults(t) {
				return
			}
			var nodes []child
			hosts := tp.Hosts(t)
			for _, h := range hosts {
				h.Run(t, c.before)
				nodes = append(nodes, startChild(t, c.setup, h.Enter()...))
				h.Run(t, c.after)
			}
			nodes[0].start("Echo")
			require.Equal(t, "tcp", nodes[1].visit(tp.Call[string](nodes[0].Process, "Listen", hosts[0].IP+":0")))
		})
	}
}

func TestContainersThatShareOnlyAUnixSocket(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	container := append([]string{"unshare", "--net", "--ipc"}, tp.OwnProcessIDs(0)...)
	server := startChild(t, Setup{}, container...)
	server.start("Echo")
	path := tp.Call[string](server.Process, "Listen", filepath.Join(t.TempDir(), "s"))
	require.Equal(t, "unix", startChild(t, Setup{}, container...).visit("unix://"+path))
}

func TestNoPortButTheProgramsOwn(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	tp.Shell(t, tp.MountSys)
	server, addr := echoServer(t, Setup{}, tp.OwnProcessIDs(10)...)
	path := tp.Call[string](server.Process, "Listen", filepath.Join(t.TempDir(), "s"))
	for _, wrapper := range [][]string{nil, tp.OwnProcessIDs(0), tp.OverTCP.Wrapper} {
		client := startChild(t, Setup{}, wrapper...)
		for _, to := range []string{addr, path} {
			tp.Call[bool](client.Process, "Dial", to)
			tp.Call[int](client.Process, "Run", Job{N: 2, Sizes: []int{8, mib}, Calls: true})
		}
	}
	listening, err := exec.Command("ss", "--no-header", "--listening", "--tcp", "--udp", "--numeric").Output()
	require.NoError(t, err)
	require.Contains(t, string(listening), addr)
	require.Equal(t, 1, strings.Count(string(listening), "\n"), "%s", listening)
}

// pipes is a listener of net.Pipes.
type pipes struct {
	ends   chan net.Conn
	closed context.Context
	close  func()
}

func newPipes() *pipes {
	l := &pipes{ends: make(chan net.Conn)}
	l.closed, l.close = context.WithCancel(context.Background())
	return l
}

func (l *pipes) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }
func (l *pipes) Close() error   { l.close(); return nil }

func (l *pipes) Accept() (net.Conn, error) {
	select {
	case end := <-l.ends:
		return end, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipes) dial(context.Context, string, string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	l.ends <- theirs
	return ours, nil
}

func TestPipeCarriesItAndAnyTargetGoesToTheDialer(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	r, l := defaultRig(t, tp.Route{}), newPipes()
	r.serve(l, nil)
	go func() { _ = echo(r.node) }() // until the node closes
	for transport, want := range map[string]string{"": "pipe|sysv|posix", "tcp": "pipe"} {
		var asked string
		node := newNode(t, transport, link.Config{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
			asked = network + " " + addr
			return l.dial(ctx, network, addr)
		}})
		for _, target := range []string{"in memory", "mesh://store/v1"} {
			p := dial(t, node, target)
			require.Equal(t, "tcp "+target, asked)
			require.Regexp(t, want, p.Transports()[0])
			echoes(t, p, edgeSizes...)
			require.NoError(t, p.Close())
		}
	}
}

func TestURLsWorkOrAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	server, addr := echoServer(t, Setup{})
	path := tp.Call[string](server.Process, "Listen", filepath.Join(t.TempDir(), "s"))
	node := newNode(t, "", link.Config{})
	for _, url := range []string{"tcp://" + addr, " TCP://" + addr + "/\r\n", "unix://" + path} {
		echoes(t, dial(t, node, url), 8)
	}
	for _, url := range []string{"ucx://" + addr, "https://" + addr, "tcp://127.0.0.1"} {
		for _, err := range []error{second(node.Dial(tp.Context(t), url)), second(node.Client(url).Call(tp.Context(t), 0, nil))} {
			require.ErrorContains(t, err, "use host:port")
			require.NotErrorIs(t, err, context.DeadlineExceeded)
		}
	}
}

func TestCallToAServerOutOfReachNamesTheCause(t *testing.T) {
	t.Parallel()
	if tp.RanWithDefaults(t) {
		return
	}
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer mute.Close()
	tp.Shell(t, tp.NFT("filter", "input", "tcp dport 7000 drop"))
	node := newNode(t, "", link.Config{})
	results := make(map[string]<-chan error)
	for addr, cause := range map[string]string{
		"127.0.0.1:7000":     "the socket to 127.0.0.1:7000 is still connecting: check the address, and any firewall",
		"127.0.0.1:7001":     "connection refused",
		"192.0.2.1:7000":     "network is unreachable",
		mute.Addr().String(): "has connected, but the handshake has not ended",
	} {
		results[cause] = later(func() error { return second(node.Client(addr).Call(tp.Within(t, 2*time.Second), 0, nil)) })
	}
	for cause, result := range results {
		err := tp.Await(t, result)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, cause)
	}
}
