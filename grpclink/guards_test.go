package grpclink_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/grpclink"
	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// These test that whatever guards one path guards the other.

type identity string

func (i identity) AuthType() string { return string(i) }

var whoAmI = unaryMethod("WhoAmI", func(ctx context.Context, _ *blob) (*blob, error) {
	from, _ := peer.FromContext(ctx)
	if info, isTLS := from.AuthInfo.(credentials.TLSInfo); isTLS {
		return text(info.State.PeerCertificates[0].Subject.CommonName), nil
	}
	return text(from.AuthInfo.AuthType()), nil
})

func TestAcceptAndIdentifyOverOwnTLS(t *testing.T) {
	t.Parallel()
	s := newServer(t, grpclink.ServerConfig{Link: link.Config{
		Accept: func(conn net.Conn, name string) error {
			if name == "stranger" || !conn.(*tls.Conn).ConnectionState().HandshakeComplete {
				return errors.New("not on the list")
			}
			return nil
		},
		Identify: func(_ net.Conn, name string) (any, error) {
			switch name {
			case "":
				return "no AuthInfo", nil
			case "unknown":
				return nil, errors.New("has no account")
			}
			return identity(name), nil
		},
	}})
	s.RegisterService(&script, nil)
	l := listen(t)
	go func() { _ = s.Serve(tls.NewListener(l, testlink.TLS())) }()
	dial := func(name string) *grpclink.Conn {
		dialer := tls.Dialer{Config: testlink.TLS()}
		return newClient(t, l.Addr().String(), grpclink.ClientConfig{Link: link.Config{Name: name, Dial: dialer.DialContext}})
	}
	for name, want := range map[string]string{"a name\n/é%": "a name\n/é%", "": "node"} {
		conn := dial(name)
		awaitPath(t, conn, fastPath())
		for path, option := range bothPaths {
			got := new(blob)
			require.NoError(t, conn.Invoke(tp.Context(t), whoAmI, text(""), got, option, grpc.PerRPCCredentials(token{secure: true})), path)
			require.Equal(t, want, string(got.GetValue()), path)
		}
	}
	for name, want := range map[string]string{"stranger": "not on the list", "unknown": "has no account"} {
		for _, err := range failures(tp.Context(t), dial(name), echo, text("")) {
			requireStatus(t, err, codes.Unavailable, want)
		}
	}
}

func TestNeitherPathOpensWithoutTheRightCertificate(t *testing.T) {
	t.Parallel()
	var reached atomic.Bool
	count := func(net.Conn, string) error { reached.Store(true); return nil }
	addr := serve(t, newServer(t, grpclink.ServerConfig{Link: link.Config{Accept: count}, Credentials: credentials.NewTLS(testlink.TLS())}))
	anonymous, forged := testlink.TLS(), testlink.TLS()
	anonymous.Certificates = nil
	forged.Certificates, _ = tp.SelfSigned("somebody else")
	for name, cfg := range map[string]*tls.Config{"no TLS": nil, "no certificate": anonymous, "another's": forged} {
		err := newClient(t, addr, grpclink.ClientConfig{Link: link.Config{TLS: cfg}}).Invoke(tp.Context(t), echo, text(""), new(blob))
		require.Equal(t, codes.Unavailable, status.Code(err), name)

		socket, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		if cfg != nil {
			cfg.ServerName, cfg.NextProtos = "localhost", []string{"h2"}
			socket = tls.Client(socket, cfg)
		}
		require.Error(t, second(newNode(t, tp.Transports()[0]).DialConn(tp.Context(t), socket)), name)
	}
	require.False(t, reached.Load())
	awaitPath(t, newClient(t, addr, grpclink.ClientConfig{Link: link.Config{TLS: testlink.TLS()}}), fastPath())
	require.True(t, reached.Load())
}

func TestTokensStayOffRDMA(t *testing.T) {
	t.Parallel()
	if !tp.OnRDMA() {
		t.Skip("it needs an RDMA device; scripts/test-rdma runs it")
	}
	srv, conn := connected(t, Setup{Transport: "rc", TLS: true})
	for secure, want := range map[bool]string{false: "tls, private false", true: "tls, private true"} {
		var from peer.Peer
		seen := new(blob)
		require.NoError(t, conn.Invoke(tp.Context(t), inspect, text(""), seen, grpc.Peer(&from), grpc.PerRPCCredentials(token{secure: secure})))
		require.Contains(t, describeAuth(from.AuthInfo), want)
		require.Contains(t, string(seen.GetValue()), "auth "+want)
	}
	path, err := pathOf(tp.Context(t), conn, echo, grpc.PerRPCCredentials(token{secure: true}))
	require.NoError(t, err)
	require.Equal(t, grpclink.HTTP2, path)

	cautious := linkConfig("rc")
	cautious.AllowPlainRDMA = false
	other, err := grpclink.NewClient(srv.Address, grpclink.ClientConfig{Link: cautious, Credentials: srv.credentials()})
	require.NoError(t, err)
	defer other.Close()
	path, err = pathOf(tp.Context(t), other, echo)
	require.NoError(t, err)
	require.Equal(t, grpclink.HTTP2, path)
}

func TestLimitsAndPanicsOnBothPaths(t *testing.T) {
	t.Parallel()
	const small = 100 * kib
	plain := serve(t, newServer(t, grpclink.ServerConfig{}))
	for name, c := range map[string]struct {
		conn   *grpclink.Conn
		method string
		md     metadata.MD
		code   codes.Code
	}{
		"the server's Link.MaxSize": {newClient(t, serve(t, newServer(t, grpclink.ServerConfig{Link: link.Config{MaxSize: small}})), grpclink.ClientConfig{}), echo, nil, codes.ResourceExhausted},
		"the client's Link.MaxSize": {newClient(t, plain, grpclink.ClientConfig{Link: link.Config{MaxSize: small}}), echo, nil, codes.ResourceExhausted},
		"metadata":                  {newClient(t, plain, grpclink.ClientConfig{}), echo, muchMetadata, codes.Internal},
		"a panic":                   {newClient(t, plain, grpclink.ClientConfig{}), panics, nil, codes.Internal},
	} {
		awaitPath(t, c.conn, fastPath())
		for path, option := range bothPaths {
			for _, err := range failures(metadata.NewOutgoingContext(tp.Context(t), c.md), c.conn, c.method, sized(small+1), option) {
				require.Equal(t, c.code, status.Code(err), "%s, %s: %v", name, path, err)
			}
			require.NoError(t, errors.Join(failures(tp.Context(t), c.conn, echo, text(""), option)...))
		}
	}
}

func TestMaxHandlersCountsBothPathsTogether(t *testing.T) {
	t.Parallel()
	for first, holder := range bothPaths {
		srv, conn := connected(t, Setup{Transport: tp.Transports()[0], MaxHandlers: 1})
		ctx := tp.Context(t)
		held := later(func() error { return conn.Invoke(ctx, hold, text(first), new(blob), holder) })
		srv.heard(first)
		var waiting []<-chan error
		for _, option := range bothPaths {
			for _, method := range []string{echo, echoStream} {
				waiting = append(waiting, later(func() error { return conn.Invoke(ctx, method, text(""), new(blob), option) }))
			}
		}
		for _, option := range bothPaths {
			require.NoError(t, repeat(100, func() error { return withoutCode(second(pathOf(ctx, conn, noMethod, option)), codes.Unimplemented) }))
		}
		for _, result := range waiting {
			require.Empty(t, result, first)
		}
		srv.tell(first + "!")
		for _, result := range append(waiting, held) {
			require.NoError(t, tp.Await(t, result))
		}
	}
}

func withoutCode(err error, code codes.Code) error {
	if status.Code(err) == code {
		return nil
	}
	return err
}

func TestWaitingCallsOverHTTP2AreBoundedByTheirSize(t *testing.T) {
	t.Parallel()
	if !tp.Full() {
		t.Skip("it fills 256 MiB; scripts/test --full runs it")
	}
	srv, conn := connected(t, Setup{Transport: tp.Transports()[0], MaxHandlers: 1})
	ctx, request := tp.Context(t), text(strings.Repeat("r", 4_000_000))
	go func() { _ = conn.Invoke(ctx, hold, text("held"), new(blob)) }()
	srv.heard("held")
	results := make(chan error, 80)
	for range cap(results) {
		go func() { results <- conn.Invoke(ctx, echo, request, new(blob), grpclink.UseHTTP2()) }()
	}
	for range cap(results) - (256*mib/4_000_000 + 1) {
		requireStatus(t, tp.Await(t, results), codes.ResourceExhausted, "too many calls wait")
	}
}
