// Package testlink sets link's nodes up for each of the ways in which the tests connect them.
package testlink

import (
	"context"
	"crypto/tls"
	"net"
	"testing"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// Transports are "sm" and "rc", through UCX; "tcp" and "tls", over a socket that is polled;
// and "conn", over one that link does not know. The build without UCX has the last.
func Transports() []string {
	switch {
	case !tp.HasUCX:
		return []string{"conn", "tcp", "tls"}
	case tp.OnRDMA():
		return tp.Transports()
	}
	return []string{"sm", "tcp", "tls"}
}

// Each runs f as a parallel subtest for each of Transports.
func Each(t *testing.T, f func(t *testing.T, transport string)) { tp.EachOf(t, Transports(), f) }

// IsSocket is false for UCX's transports.
func IsSocket(transport string) bool { return transport != "sm" && transport != "rc" }

// Config has cfg take one transport alone, unless that is empty.
func Config(transport string, cfg link.Config) link.Config {
	switch transport {
	case "":
	case "sm", "rc":
		cfg.UCX, cfg.AllowPlainRDMA = tp.Config(transport), true // some tests wrap the socket
	default:
		cfg.UCX = tp.Config("tcp")
	}
	if transport == "tls" {
		cfg.TLS = TLS()
	}
	if transport == "conn" && cfg.Dial == nil {
		cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			return wrap(new(net.Dialer).DialContext(ctx, network, addr))
		}
	}
	return cfg
}

// TLS is mutual, and serves either end in any process.
func TLS() *tls.Config {
	own, trusted := tp.SelfSigned("node")
	return &tls.Config{Certificates: own, RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}
}

// Listener is l as a node on this transport is to serve it.
func Listener(transport string, l net.Listener) net.Listener {
	if transport == "conn" {
		return wrappingListener{l}
	}
	return l
}

type wrappingListener struct{ net.Listener }

func (l wrappingListener) Accept() (net.Conn, error) { return wrap(l.Listener.Accept()) }

type wrapped struct{ net.Conn }

func wrap(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return wrapped{conn}, nil
}
