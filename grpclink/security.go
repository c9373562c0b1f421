package grpclink

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ucxrx/ucxrx/link"
)

// credentialsFor gives those that secure the sockets of both paths.
func credentialsFor(given credentials.TransportCredentials, cfg link.Config) (credentials.TransportCredentials, error) {
	switch {
	case given != nil && cfg.TLS != nil:
		return nil, errors.New("grpclink: both Credentials and Link.TLS are set: keep Credentials")
	case given != nil:
		return given, nil
	case cfg.TLS != nil:
		return credentials.NewTLS(cfg.TLS), nil
	}
	return noCredentials{insecure.NewCredentials()}, nil
}

// readyFor gives what creds are to run on. Others than TLS get the socket itself, which they may ask who is at its other end.
func readyFor(creds credentials.TransportCredentials, socket net.Conn) net.Conn {
	if creds.Info().SecurityProtocol == "tls" {
		return link.BeneathTLS(socket)
	}
	return socket
}

// authInfoOn says of calls over RDMA that the socket's TLS does not cover them. See link.Config.AllowPlainRDMA.
func authInfoOn(path Path, auth credentials.AuthInfo) credentials.AuthInfo {
	if info, isTLS := auth.(credentials.TLSInfo); isTLS && path == RDMA {
		info.SecurityLevel = credentials.NoSecurity
		return info
	}
	return auth
}

// noCredentials add no security, but describe the TLS of a program's own listener or dialer.
type noCredentials struct {
	credentials.TransportCredentials
}

func (n noCredentials) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if secure, isTLS := conn.(*tls.Conn); isTLS {
		return describeTLS(ctx, secure)
	}
	return n.TransportCredentials.ClientHandshake(ctx, authority, conn)
}

func (noCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if secure, isTLS := conn.(*tls.Conn); isTLS {
		return describeTLS(context.Background(), secure) // the socket has a deadline
	}
	return conn, nil, nil
}

func describeTLS(ctx context.Context, conn *tls.Conn) (net.Conn, credentials.AuthInfo, error) {
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, nil, err
	}
	level := credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}
	return conn, credentials.TLSInfo{State: conn.ConnectionState(), CommonAuthInfo: level}, nil
}
