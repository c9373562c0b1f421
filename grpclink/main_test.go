package grpclink_test

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc/backoff"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/stats"

	"github.com/ucxrx/ucxrx/grpclink"
	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// grpcGo stands in for a transport's name where grpc-go itself is used, over loopback TCP.
	grpcGo = "grpc-go"
)

func TestMain(m *testing.M) {
	tp.Init(tp.Roles{"server": func() error { return tp.Serve(new(remote)) }})
	goleak.VerifyTestMain(m)
}

// Setup is what a test asks of a server, of either kind, and of its clients.
type Setup struct {
	Transport, Network, Address   string
	Client                        string // the clients' transport or grpcGo, if it is not the server's
	TLS                           bool   // mutual
	MaxRecv, MaxSend, MaxHandlers int
	Intercept, Observe            bool
	Defaults                      bool // but for the device, on RDMA
}

// pairs has grpc-go and grpclink against each other and themselves. The first is grpc-go alone.
func pairs(withTLS bool) []Setup {
	ours := tp.Transports()[0]
	all := []Setup{{Transport: grpcGo, TLS: withTLS}, {Transport: grpcGo, Client: ours, TLS: withTLS}, {Transport: ours, Client: grpcGo, TLS: withTLS}}
	for _, transport := range tp.Transports() {
		all = append(all, Setup{Transport: transport, TLS: withTLS})
	}
	return all
}

func (s Setup) client() string { return cmp.Or(s.Client, s.Transport) }

func (s Setup) name() string {
	name := s.client() + "-to-" + s.Transport
	if s.TLS {
		name += "-TLS"
	}
	return name
}

// path is the one that calls take if they can.
func (s Setup) path() grpclink.Path {
	if s.client() == grpcGo || s.Transport == grpcGo {
		return grpclink.HTTP2
	}
	return map[string]grpclink.Path{"sm": grpclink.SharedMemory, "tcp": grpclink.Socket, "rc": grpclink.RDMA}[s.Transport]
}

func (s Setup) credentials() credentials.TransportCredentials {
	if !s.TLS {
		return nil
	}
	return credentials.NewTLS(testlink.TLS())
}

type anyServer interface {
	reflection.GRPCServer
	Serve(net.Listener) error
	GracefulStop()
	Stop()
}

func linkConfig(transport string) link.Config {
	return testlink.Config(transport, link.Config{Linger: tp.Patience, StallTime: tp.Patience})
}

func (s Setup) newServer() (anyServer, error) {
	cfg := grpclink.ServerConfig{Link: linkConfig(s.Transport), MaxRecvMsgSize: s.MaxRecv, MaxSendMsgSize: s.MaxSend, MaxHandlers: s.MaxHandlers}
	if s.Defaults && s.Transport != "rc" {
		cfg.Link = link.Config{}
	}
	if s.Intercept {
		cfg.UnaryInterceptors, cfg.StreamInterceptors = serverInterceptors()
	}
	if s.Observe {
		cfg.StatsHandlers = []stats.Handler{serverObserver()}
	}
	if cfg.Credentials = s.credentials(); s.Transport != grpcGo {
		return grpclink.NewServer(cfg)
	}
	options := []grpc.ServerOption{
		grpc.Creds(cfg.Credentials),
		grpc.MaxRecvMsgSize(cmp.Or(s.MaxRecv, 4*mib)), grpc.MaxSendMsgSize(cmp.Or(s.MaxSend, 1024*mib)),
		grpc.ChainUnaryInterceptor(cfg.UnaryInterceptors...), grpc.ChainStreamInterceptor(cfg.StreamInterceptors...),
	}
	for _, handler := range cfg.StatsHandlers {
		options = append(options, grpc.StatsHandler(handler))
	}
	return grpc.NewServer(options...), nil
}

// remote is a server in a child. Its methods have the shape that net/rpc wants.
type remote struct {
	server anyServer
	health *health.Server
	served <-chan error
}

func (r *remote) Start(s Setup, addr *string) (err error) {
	if r.server, err = s.newServer(); err != nil {
		return err
	}
	r.health = health.NewServer()
	healthpb.RegisterHealthServer(r.server, r.health)
	testpb.RegisterTestServiceServer(r.server, interop.NewTestServer())
	reflection.Register(r.server)
	r.server.RegisterService(&script, nil)
	l, err := net.Listen(cmp.Or(s.Network, "tcp"), cmp.Or(s.Address, "127.0.0.1:0"))
	if err != nil {
		return err
	}
	*addr = l.Addr().String()
	r.served = later(func() error { return r.server.Serve(l) })
	return nil
}

func (r *remote) GracefulStop(bool, *bool) error { r.server.GracefulStop(); return <-r.served }

func (r *remote) Stop(bool, *bool) error { r.server.Stop(); return nil }

func (r *remote) FailHealth(bool, *bool) error { r.health.Shutdown(); return nil }

// server is a remote, as the test sees it.
type server struct {
	*tp.Process
	Setup
}

func startServer(t testing.TB, s Setup) server {
	p := tp.Spawn(t, "server")
	s.Address = tp.Call[string](p, "Start", s)
	return server{p, s}
}

func (s server) start(method string) <-chan error { return tp.Go(s.Process, method, true, new(bool)) }

type anyConn interface {
	grpc.ClientConnInterface
	Close() error
}

// dial makes a client, which has not connected yet.
func (s Setup) dial(t testing.TB, cfg grpclink.ClientConfig) anyConn {
	if s.Network == "unix" {
		return s.dialTarget(t, "unix:"+s.Address, cfg)
	}
	return s.dialTarget(t, s.Address, cfg)
}

func (s Setup) dialTarget(t testing.TB, target string, cfg grpclink.ClientConfig) (conn anyConn) {
	var err error
	if cfg.Link, cfg.Credentials = linkConfig(s.client()), s.credentials(); s.client() != grpcGo {
		conn, err = grpclink.NewClient(target, cfg)
	} else {
		conn, err = grpc.NewClient(target, dialOptions(cfg)...)
	}
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // some tests have closed it
	return conn
}

// dialOptions are what cfg stands for in grpc-go.
func dialOptions(cfg grpclink.ClientConfig) []grpc.DialOption {
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(cmp.Or(cfg.Credentials, insecure.NewCredentials())), grpc.WithNoProxy(),
		grpc.WithChainUnaryInterceptor(cfg.UnaryInterceptors...), grpc.WithChainStreamInterceptor(cfg.StreamInterceptors...),
		grpc.WithDefaultCallOptions(cfg.CallOptions...), grpc.WithResolvers(cfg.Resolvers...),
		grpc.WithDefaultServiceConfig(cmp.Or(cfg.ServiceConfig, "{}")),
		grpc.WithConnectParams(grpc.ConnectParams{ // so that no test waits for seconds
			Backoff: backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second / 2}, MinConnectTimeout: tp.Patience,
		}),
	}
	for _, each := range cfg.PerRPCCredentials {
		options = append(options, grpc.WithPerRPCCredentials(each))
	}
	for _, handler := range cfg.StatsHandlers {
		options = append(options, grpc.WithStatsHandler(handler))
	}
	return options
}

// noMethod reaches no handler, interceptor or stats handler of a server.
const noMethod = "/nothing"

// pathOf makes a call.
func pathOf(ctx context.Context, conn anyConn, method string, options ...grpc.CallOption) (grpclink.Path, error) {
	path := grpclink.HTTP2 // grpc-go says nothing
	err := conn.Invoke(ctx, method, text(""), new(blob), append(options, grpclink.OnPath(func(p grpclink.Path) { path = p }))...)
	return path, err
}

// awaitPath is needed on a busy machine, where first calls may not wait long enough for the fast path.
func awaitPath(t testing.TB, conn anyConn, want grpclink.Path) {
	t.Helper()
	tp.Eventually(t, tp.Patience, "calls take the path "+string(want), func() bool {
		path, _ := pathOf(tp.Context(t), conn, noMethod, grpc.WaitForReady(true))
		return path == want
	})
}

// connected starts a server and gives a plain client of it, on the best path.
func connected(t testing.TB, s Setup) (server, anyConn) {
	srv := startServer(t, s)
	conn := srv.dial(t, grpclink.ClientConfig{})
	awaitPath(t, conn, s.path())
	return srv, conn
}

func later(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func second[T any](_ T, err error) error { return err }

// socketPath is short, as a socket's must be, whatever the test's name.
func socketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "grpclink")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "socket")
}
