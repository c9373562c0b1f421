package grpclink_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/ucxrx/ucxrx/grpclink"
)

func describeAuth(auth credentials.AuthInfo) string {
	if auth == nil {
		return "none"
	}
	description := fmt.Sprint(auth.AuthType(), ", private ", credentials.CheckSecurityLevel(auth, credentials.PrivacyAndIntegrity) == nil)
	if info, isTLS := auth.(credentials.TLSInfo); isTLS {
		description += fmt.Sprint(", verified as ", info.State.VerifiedChains[0][0].Subject, " for ", info.State.NegotiatedProtocol)
	}
	return description
}

// token is credentials that send all that they are told of a call.
type token struct {
	secure bool
	err    error
}

func (t token) RequireTransportSecurity() bool { return t.secure }

func (t token) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	info, _ := credentials.RequestInfoFromContext(ctx)
	return map[string]string{"Authorization": fmt.Sprint(uri, info.Method), "over": describeAuth(info.AuthInfo)}, t.err
}

var failingTokens = []token{{err: errors.New("no")}, {err: status.Error(codes.Unavailable, "!no")}, {err: status.Error(codes.NotFound, "no")}}

// connToken is a connection's credentials, which act as the token in the call's context.
type connToken struct{ token }

func (t connToken) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	given, _ := ctx.Value(connToken{}).(token)
	return given.GetRequestMetadata(ctx, uri...)
}

func withConnToken(p *probe) grpclink.ClientConfig {
	return grpclink.ClientConfig{PerRPCCredentials: []credentials.PerRPCCredentials{connToken{token{secure: p.server.TLS}}}}
}

var securityCases = []parityCase{
	{name: "auth-info", want: "the server is ", run: func(p *probe) {
		var of peer.Peer
		p.callOnly(inspect, text(""), grpc.Peer(&of))
		p.note("the server is %s", describeAuth(of.AuthInfo))
		inStream, _ := peer.FromContext(p.open(bothWays, echoStream).Context())
		p.note("in a stream, %s at %v", describeAuth(inStream.AuthInfo), inStream.Addr)
	}},
	{name: "credentials-of-a-call", want: `"authorization":["[https://SERVER/test.Script]/test.Script/Inspect"]`, run: func(p *probe) {
		for _, t := range append(failingTokens, token{secure: p.server.TLS}) {
			p.eachKind(inspect, text(""), grpc.PerRPCCredentials(t))
		}
	}},
	{name: "credentials-that-need-TLS", want: "call: ", http2: true, run: func(p *probe) {
		p.eachKind(inspect, text(""), grpc.PerRPCCredentials(token{secure: true}))
		require.Equal(p, p.server.TLS, p.lines[0] != "call: Unauthenticated []", p.lines[0])
	}},
	{name: "credentials-of-a-connection", want: "call: Unauthenticated", client: withConnToken, run: func(p *probe) {
		p.eachKind(inspect, text(""), grpc.PerRPCCredentials(token{}))
		for _, t := range failingTokens {
			p.ctx = context.WithValue(p.ctx, connToken{}, t)
			p.eachKind(inspect, text(""))
		}
	}},
	{name: "authority", want: `":authority":["localhost"]`, run: func(p *probe) {
		p.eachKind(inspect, text(""), grpc.CallAuthority("localhost"), grpc.PerRPCCredentials(token{}))
	}},
	{name: "authority-that-the-certificate-lacks", want: "call: ", http2: true, run: func(p *probe) {
		p.eachKind(inspect, text(""), grpc.CallAuthority("elsewhere"))
		require.Equal(p, p.server.TLS, p.lines[0] == "call: Unavailable []", p.lines[0])
	}},
}
