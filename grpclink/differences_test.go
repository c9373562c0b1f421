package grpclink_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/grpclink"
	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// These test what grpc-go does not have, or does in another way.

func requireStatus(t testing.TB, err error, code codes.Code, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	require.Equal(t, code, status.Code(err), err)
}

// failures are those of a unary call and of a stream with one request.
func failures(ctx context.Context, conn anyConn, method string, in *blob, options ...grpc.CallOption) []error {
	s, err := openStream(ctx, conn, downward, method, options...)
	if err == nil {
		err = s.Send(in)
	}
	if err == nil {
		err = eachReceived(s.Recv, func(*blob) error { return nil })
	}
	return []error{conn.Invoke(ctx, method, in, new(blob), options...), err}
}

var (
	panics       = streamMethod("Panics", bothWays, func(s serverStream) error { _, _ = s.Recv(); panic("oh no") })
	verbose      = unaryMethod("Verbose", func(ctx context.Context, in *blob) (*blob, error) { return in, grpc.SetTrailer(ctx, muchMetadata) })
	muchMetadata = metadata.Pairs("k", strings.Repeat("v", mib))
)

func TestRefusalsNameTheCauseAndLeaveTheConnection(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		_, conn := connected(t, Setup{Transport: transport, MaxHandlers: 1})
		for _, c := range []struct {
			method string
			size   int
			md     metadata.MD
			code   codes.Code
			text   string
		}{
			{method: echo, md: muchMetadata, code: codes.Internal, text: "bytes of metadata"},
			{method: verbose, code: codes.Internal, text: "bytes of metadata"},
			{method: echo, size: 8 * mib, code: codes.ResourceExhausted, text: "raise the receiver's MaxRecvMsgSize"},
			{method: panics, code: codes.Internal, text: "panicked: oh no"},
		} {
			ctx := metadata.NewOutgoingContext(tp.Context(t), c.md)
			for _, err := range failures(ctx, conn, c.method, sized(c.size)) {
				requireStatus(t, err, c.code, c.text)
			}
			require.NoError(t, errors.Join(failures(tp.Context(t), conn, echo, sized(8))...))
		}
	})
}

func TestMessagesLargerThanLinksDefault(t *testing.T) {
	t.Parallel()
	if !tp.Full() {
		t.Skip("it moves 320 MiB; scripts/test --full runs it")
	}
	_, conn := connected(t, Setup{Transport: tp.Transports()[0], MaxRecv: 100 * mib})
	require.NoError(t, errors.Join(failures(tp.Context(t), conn, echo, sized(80*mib), grpc.MaxCallRecvMsgSize(100*mib))...))
}

func TestCodecMayKeepItsInput(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		_, conn := connected(t, Setup{Transport: transport})
		for _, option := range []grpc.CallOption{grpc.ForceCodec(rawCodec{}), grpc.ForceCodecV2(rawCodecV2{})} {
			kept := make([]blob, 100)
			for i := range kept {
				require.NoError(t, conn.Invoke(tp.Context(t), echo, numbered(i, 2*kib), &kept[i], option))
			}
			for i := range kept {
				require.True(t, bytes.Equal(numbered(i, 2*kib).GetValue(), kept[i].GetValue()), i)
			}
		}
	})
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return l
}

func newNode(t testing.TB, transport string) *link.Node {
	node, err := link.New(linkConfig(transport))
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close() }) // children may have been killed
	return node
}

func TestStrayLinkClientsAreToldWhy(t *testing.T) {
	t.Parallel()
	transport, ctx := tp.Transports()[0], tp.Context(t)
	srv, conn := connected(t, Setup{Transport: transport})
	p, err := newNode(t, transport).Dial(ctx, srv.Address)
	require.NoError(t, err)
	require.NoError(t, p.Send(ctx, 2, []byte("stray")))
	for request, want := range map[string]string{
		"": "version 2", "\x01": "of one version", "\x02\xff\xff\xff\xff": "malformed",
		"\x02\x0b\x00\x00\x00" + "\x00\x00\x00\x00\x00" + "\x01k\x02\r\n\x00": "HTTP/2 cannot carry",
	} {
		require.ErrorContains(t, second(p.Call(ctx, 0, []byte(request))), want)
	}
	require.NoError(t, errors.Join(failures(ctx, conn, echo, text(""))...))
}

// newServer is one in this process, with the health service.
func newServer(t testing.TB, cfg grpclink.ServerConfig) *grpclink.Server {
	cfg.Link = testlink.Config(tp.Transports()[0], cfg.Link)
	cfg.Link.Linger = tp.Patience
	s, err := grpclink.NewServer(cfg)
	require.NoError(t, err)
	t.Cleanup(s.GracefulStop)
	healthpb.RegisterHealthServer(s, health.NewServer())
	return s
}

// serve gives the address at which s now serves the script too.
func serve(t testing.TB, s *grpclink.Server) string {
	s.RegisterService(&script, nil)
	l := listen(t)
	go func() { _ = s.Serve(l) }()
	return l.Addr().String()
}

// newClient is one of a newServer.
func newClient(t testing.TB, target string, cfg grpclink.ClientConfig) *grpclink.Conn {
	cfg.Link = testlink.Config(tp.Transports()[0], cfg.Link)
	conn, err := grpclink.NewClient(target, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() }) // the server may have gone
	return conn
}

// fastPath is that between a newClient and a newServer.
func fastPath() grpclink.Path { return Setup{Transport: tp.Transports()[0]}.path() }

// bothPaths are the options that lead to each, once a client has the fast one.
var bothPaths = map[string]grpc.CallOption{"fast": grpc.EmptyCallOption{}, "http2": grpclink.UseHTTP2()}

func TestTargets(t *testing.T) {
	t.Parallel()
	s, path := newServer(t, grpclink.ServerConfig{}), socketPath(t)
	addr := serve(t, s)
	for _, name := range []string{path, "@" + path} {
		l, err := net.Listen("unix", name)
		require.NoError(t, err)
		go func() { _ = s.Serve(l) }()
	}
	for _, target := range []string{"tcp://" + addr, " DNS:///" + addr + "\r\n", "passthrough:///" + addr, path, "unix://" + path, "unix-abstract:" + path, "@" + path} {
		awaitPath(t, newClient(t, target, grpclink.ClientConfig{}), fastPath())
	}
	for target, dialled := range map[string]string{
		"passthrough:///bufnet": "tcp bufnet", "mesh://store": "tcp mesh://store", "store.invalid:1": "tcp store.invalid:1",
		"dns:///store.invalid:1": "tcp store.invalid:1", "unix:name": "unix name", "unix:///run/name": "unix /run/name",
	} {
		dial := func(ctx context.Context, network, asked string) (net.Conn, error) {
			assert.Equal(t, dialled, network+" "+asked, target)
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
		awaitPath(t, newClient(t, target, grpclink.ClientConfig{Link: link.Config{Dial: dial}}), fastPath())
	}
}

func TestClosingTheClientConnClosesTheFastPath(t *testing.T) {
	t.Parallel()
	srv, conn := connected(t, Setup{Transport: tp.Transports()[0]})
	cc := clientConn(conn)
	require.Equal(t, connectivity.Ready, cc.GetState())
	require.Equal(t, srv.Address, cc.Target())
	awaitPath(t, cc, srv.path())
	held := later(func() error { return cc.Invoke(tp.Context(t), hold, text(t.Name()), new(blob)) })
	srv.heard(t.Name())
	require.NoError(t, cc.Close())
	require.Equal(t, codes.Canceled, status.Code(tp.Await(t, held)))
	require.Equal(t, "context canceled", srv.heard(t.Name()))
}

var pathSeen = unaryMethod("PathSeen", func(ctx context.Context, _ *blob) (*blob, error) {
	return text(string(grpclink.PathFromContext(ctx))), nil
})

func TestBothEndsSeeThePath(t *testing.T) {
	t.Parallel()
	tp.EachTransport(t, func(t *testing.T, transport string) {
		srv, conn := connected(t, Setup{Transport: transport})
		for want, option := range map[grpclink.Path]grpc.CallOption{srv.path(): grpc.StaticMethod(), grpclink.HTTP2: grpc.UseCompressor("gzip")} {
			var told []grpclink.Path
			onPath := grpclink.OnPath(func(path grpclink.Path) { told = append(told, path) })
			seen := new(blob)
			require.NoError(t, conn.Invoke(tp.Context(t), pathSeen, text(""), seen, option, onPath))
			require.NoError(t, second(openStream(tp.Context(t), conn, bothWays, echoStream, option, onPath)))
			require.Equal(t, []grpclink.Path{want, want}, told)
			require.EqualValues(t, want, seen.GetValue())
		}
	})
}

// grpc-go refuses such a key. The fast path cannot see its case, and a fallback must fail no call.
func TestKeysInUpperCaseWorkOnBothPaths(t *testing.T) {
	t.Parallel()
	_, conn := connected(t, Setup{Transport: tp.Transports()[0]})
	for _, option := range bothPaths {
		seen := new(blob)
		require.NoError(t, conn.Invoke(metadata.NewOutgoingContext(tp.Context(t), metadata.MD{"Upper": {"1"}}), inspect, text(""), seen, option))
		require.Contains(t, string(seen.GetValue()), `"upper":["1"]`)
	}
}

func TestServersLife(t *testing.T) {
	t.Parallel()
	s := newServer(t, grpclink.ServerConfig{})
	require.Contains(t, s.GetServiceInfo()["grpc.health.v1.Health"].Methods, grpc.MethodInfo{Name: "Watch", IsServerStream: true})
	require.PanicsWithValue(t, `grpclink: RegisterService: "grpc.health.v1.Health" is registered already`, func() {
		healthpb.RegisterHealthServer(s, health.NewServer())
	})
	require.PanicsWithValue(t, "grpclink: RegisterService: int does not implement grpc_health_v1.HealthServer", func() {
		s.RegisterService(&healthpb.Health_ServiceDesc, 1)
	})

	broken := listen(t)
	require.NoError(t, broken.Close())
	require.ErrorIs(t, s.Serve(broken), net.ErrClosed)
	l := listen(t)
	served := later(func() error { return s.Serve(l) })
	conn := Setup{Transport: tp.Transports()[0], Address: l.Addr().String()}.dial(t, grpclink.ClientConfig{})
	awaitPath(t, conn, fastPath())
	requireStatus(t, conn.Invoke(tp.Context(t), echo, text(""), new(blob)), codes.Unimplemented, "unknown service")
	s.RegisterService(&script, nil)
	for _, option := range bothPaths {
		require.NoError(t, errors.Join(failures(tp.Context(t), conn, echo, text(""), option)...))
		require.NoError(t, errors.Join(failures(tp.Context(t), conn, echoStream, text(""), option)...))
	}
	silent, err := net.Dial("tcp", l.Addr().String()) // for which grpc-go would wait two minutes
	require.NoError(t, err)
	defer silent.Close()
	awaitPath(t, newClient(t, l.Addr().String(), grpclink.ClientConfig{}), fastPath()) // accepted after that one
	require.NoError(t, tp.Await(t, later(func() error { s.Stop(); return nil })))
	s.Stop()
	require.NoError(t, tp.Await(t, served))

	late := listen(t)
	require.ErrorIs(t, s.Serve(late), grpc.ErrServerStopped)
	require.ErrorIs(t, late.Close(), net.ErrClosed)
	require.NoError(t, errors.Join(conn.Close(), conn.Close()))
}

func TestBadConfigNamesTheCause(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]grpclink.ServerConfig{
		"MaxHandlers is -1": {MaxHandlers: -1}, "use 1 to 32768": {MaxHandlers: 1 << 20}, "MaxRecvMsgSize is -1": {MaxRecvMsgSize: -1},
		"MaxSendMsgSize -1": {MaxSendMsgSize: -1}, "is 100: use at least": {Link: link.Config{MaxSize: 100}},
		"is 200: use at least": {Link: link.Config{MaxBytes: 200}}, "Linger": {Link: link.Config{Linger: -1}},
		"keep Credentials": {Link: link.Config{TLS: testlink.TLS()}, Credentials: insecure.NewCredentials()},
	} {
		require.ErrorContains(t, second(grpclink.NewServer(cfg)), want)
	}
	for want, cfg := range map[string]grpclink.ClientConfig{
		"use at least":          {Link: link.Config{MaxSize: 1}},
		"no supported policies": {ServiceConfig: `{"loadBalancingConfig": [{"none": {}}]}`},
		"shuffleAddressList":    {ServiceConfig: `{"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": 1}}]}`},
		"end of JSON":           {ServiceConfig: "{"},
		"transport level":       {PerRPCCredentials: []credentials.PerRPCCredentials{token{secure: true}}},
	} {
		require.ErrorContains(t, second(grpclink.NewClient("127.0.0.1:1", cfg)), want)
	}
	for target, want := range map[string]string{"xds:///service": "import the target's resolver", " ": "empty"} {
		require.ErrorContains(t, second(grpclink.NewClient(target, grpclink.ClientConfig{})), want)
	}
}
