package grpclink_test

import (
	"cmp"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/reflection"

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

// Setup is what a test asks of a server, of either kind.
type Setup struct {
	Transport, Network, Address   string
	MaxRecv, MaxSend, MaxHandlers int
	Intercept                     bool
	Defaults                      bool // but for the device, on RDMA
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
	if s.Transport != grpcGo {
		return grpclink.NewServer(cfg)
	}
	return grpc.NewServer(
		grpc.MaxRecvMsgSize(cmp.Or(s.MaxRecv, 4*mib)), grpc.MaxSendMsgSize(cmp.Or(s.MaxSend, 1024*mib)),
		grpc.ChainUnaryInterceptor(cfg.UnaryInterceptors...), grpc.ChainStreamInterceptor(cfg.StreamInterceptors...)), nil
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

// dial makes a client of the server's kind.
func (s Setup) dial(t testing.TB, cfg grpclink.ClientConfig) (conn anyConn) {
	target := s.Address
	if s.Network == "unix" {
		target = "unix:" + target
	}
	var err error
	if cfg.Link = linkConfig(s.Transport); s.Transport != grpcGo {
		conn, err = grpclink.NewClient(target, cfg)
	} else {
		conn, err = grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
			grpc.WithChainUnaryInterceptor(cfg.UnaryInterceptors...), grpc.WithChainStreamInterceptor(cfg.StreamInterceptors...),
			grpc.WithDefaultCallOptions(cfg.CallOptions...))
	}
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // some tests have closed it
	return conn
}

// connected starts a server and gives a plain client of it.
func connected(t testing.TB, s Setup) (server, anyConn) {
	srv := startServer(t, s)
	return srv, srv.dial(t, grpclink.ClientConfig{})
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
