package grpclink_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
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
			option grpc.CallOption
			code   codes.Code
			text   string
		}{
			{method: echo, option: grpc.UseCompressor("gzip"), code: codes.Internal, text: `leave out grpc.UseCompressor("gzip")`},
			{method: echo, option: experimental.AcceptCompressors(), code: codes.Internal, text: "acceptCompressorsCallOption is not supported"},
			{method: echo, option: &grpc.HeaderCallOption{}, code: codes.Internal, text: "is not supported"},
			{method: echo, option: grpc.PerRPCCredentials(token{secure: true}), code: codes.Unauthenticated, text: "not encrypted"},
			{method: echo, md: muchMetadata, code: codes.Internal, text: "bytes of metadata"},
			{method: verbose, code: codes.Internal, text: "bytes of metadata"},
			{method: echo, size: 8 * mib, code: codes.ResourceExhausted, text: "raise the receiver's MaxRecvMsgSize"},
			{method: panics, code: codes.Internal, text: "panicked: oh no"},
		} {
			ctx, options := metadata.NewOutgoingContext(tp.Context(t), c.md), []grpc.CallOption{grpc.StaticMethod()}
			if c.option != nil {
				options[0] = c.option
			}
			for _, err := range failures(ctx, conn, c.method, sized(c.size), options...) {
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

func TestBothEndsNeedGRPCLink(t *testing.T) {
	t.Parallel()
	transport, ctx := tp.Transports()[0], tp.Context(t)
	dial := func(addr string) anyConn {
		return Setup{Transport: transport, Address: addr}.dial(t, grpclink.ClientConfig{})
	}
	for _, err := range failures(ctx, dial(startServer(t, Setup{Transport: grpcGo}).Address), echo, text("")) {
		requireStatus(t, err, codes.Unavailable, "no connection to a grpclink server")
	}

	plain, l := newNode(t, transport), listen(t)
	go func() { _ = plain.Serve(l) }()
	go func() {
		_ = plain.Handle(ctx, 1, func(ctx context.Context, m link.Message) error { return m.Reply(ctx, m.Bytes()) })
	}()
	for _, err := range failures(ctx, dial(l.Addr().String()), echo, text("")) {
		requireStatus(t, err, codes.Internal, "both ends need grpclink")
	}

	srv, conn := connected(t, Setup{Transport: transport})
	p, err := plain.Dial(ctx, srv.Address)
	require.NoError(t, err)
	require.NoError(t, p.Send(ctx, 2, []byte("stray")))
	for request, want := range map[string]string{"": "version 2", "\x01": "of one version", "\x02\xff\xff\xff\xff": "malformed"} {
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

type identity string

func (i identity) AuthType() string { return string(i) }

func TestHandlersLearnWhoHasConnected(t *testing.T) {
	t.Parallel()
	own, trusted := tp.SelfSigned("somebody")
	seen := make(chan credentials.AuthInfo, 1)
	s := newServer(t, grpclink.ServerConfig{
		Link: link.Config{Identify: func(_ net.Conn, name string) (any, error) {
			if name == "" {
				return "no AuthInfo", nil
			}
			return identity(name), nil
		}},
		UnaryInterceptors: []grpc.UnaryServerInterceptor{func(ctx context.Context, in any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			from, _ := peer.FromContext(ctx)
			seen <- from.AuthInfo
			return next(ctx, in)
		}},
	})
	l := listen(t)
	go func() {
		_ = s.Serve(tls.NewListener(l, &tls.Config{Certificates: own, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}))
	}()
	check := func(name string, options ...grpc.CallOption) error {
		cfg, dialer := linkConfig(tp.Transports()[0]), tls.Dialer{Config: &tls.Config{Certificates: own, RootCAs: trusted}}
		cfg.Name, cfg.Dial = name, dialer.DialContext
		conn, err := grpclink.NewClient(fmt.Sprintf(" DNS:///%v\r\n", l.Addr()), grpclink.ClientConfig{Link: cfg})
		require.NoError(t, err)
		defer conn.Close()
		return second(healthpb.NewHealthClient(conn).Check(tp.Context(t), &healthpb.HealthCheckRequest{}, options...))
	}
	require.NoError(t, check("named"))
	require.Equal(t, identity("named"), <-seen)
	require.NoError(t, check(""))
	info := (<-seen).(credentials.TLSInfo)
	require.Equal(t, "somebody", info.State.PeerCertificates[0].Subject.CommonName)
	require.Error(t, credentials.CheckSecurityLevel(info, credentials.IntegrityOnly))
	requireStatus(t, check("", grpc.PerRPCCredentials(token{secure: true})), codes.Unauthenticated, "not encrypted")
}

func TestTargetsThatOnlyLinkOrADialerReads(t *testing.T) {
	t.Parallel()
	s, l := newServer(t, grpclink.ServerConfig{}), listen(t)
	go func() { _ = s.Serve(l) }()
	for target, dialled := range map[string]string{"tcp://" + l.Addr().String(): "", "passthrough:///bufnet": "bufnet", "mesh://store": "mesh://store"} {
		cfg := linkConfig(tp.Transports()[0])
		if dialled != "" {
			cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
				if addr != dialled {
					return nil, fmt.Errorf("asked for %q", addr)
				}
				return new(net.Dialer).DialContext(ctx, network, l.Addr().String())
			}
		}
		conn, err := grpclink.NewClient(target, grpclink.ClientConfig{Link: cfg})
		require.NoError(t, err)
		require.NoError(t, second(healthpb.NewHealthClient(conn).Check(tp.Context(t), &healthpb.HealthCheckRequest{})), target)
		require.NoError(t, conn.Close())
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
	requireStatus(t, conn.Invoke(tp.Context(t), echo, text(""), new(blob)), codes.Unimplemented, "unknown service")
	s.RegisterService(&script, nil)
	require.NoError(t, conn.Invoke(tp.Context(t), echo, text(""), new(blob)))
	s.Stop()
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
	} {
		require.ErrorContains(t, second(grpclink.NewServer(cfg)), want)
	}
	require.ErrorContains(t, second(grpclink.NewClient("xds:///service", grpclink.ClientConfig{})), "needs a resolver")
	require.ErrorContains(t, second(grpclink.NewClient("127.0.0.1:1", grpclink.ClientConfig{Link: link.Config{MaxSize: 1}})), "use at least")
}
