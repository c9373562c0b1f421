package grpclink

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
)

// These set up the grpc.ClientConn within a Conn.

// reconnection has a lost server dialled at least once a second, so that calls which wait
// for its successor are not held up. grpc-go's own pauses grow to two minutes.
var reconnection = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 2, Jitter: 0.25, MaxDelay: 800 * time.Millisecond},
	MinConnectTimeout: connectTime,
}

// connectTime is grpc-go's limit for a dial with its handshake.
const connectTime = 20 * time.Second

// These end an HTTP/2 connection whose host has been silent for 20 s, by TCP's own means: a
// server may punish HTTP/2's pings. With any Time, grpc-go sets the socket's limit to Timeout.
var (
	withoutPings = keepalive.ClientParameters{Time: 365 * 24 * time.Hour, Timeout: 20 * time.Second}
	tcpKeepAlive = net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 2 * time.Second, Count: 5}
)

func (c *Conn) dialOptions(target string) []grpc.DialOption {
	cfg := &c.cfg
	options := []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(append(slices.Clone(cfg.UnaryInterceptors), c.invoke)...),
		grpc.WithChainStreamInterceptor(append(slices.Clone(cfg.StreamInterceptors), c.newStream)...),
		grpc.WithDefaultCallOptions(cfg.CallOptions...),
		grpc.WithTransportCredentials(notingCredentials{cfg.Credentials, c}),
		grpc.WithDefaultServiceConfig(withOurBalancer(cmp.Or(cfg.ServiceConfig, "{}"))),
		grpc.WithResolvers(cfg.resolversFor(target)...),
		grpc.WithConnectParams(reconnection),
		grpc.WithKeepaliveParams(withoutPings),
		grpc.WithMaxHeaderListSize(maxMetadata),
		grpc.WithIdleTimeout(0), // grpc-go would take a client that is busy on the fast path for idle
	}
	for _, each := range cfg.PerRPCCredentials {
		options = append(options, grpc.WithPerRPCCredentials(each))
	}
	for _, handler := range cfg.StatsHandlers {
		options = append(options, grpc.WithStatsHandler(handler))
	}
	if cfg.Link.Dial != nil {
		options = append(options, grpc.WithContextDialer(c.dialOwnWay))
	}
	if cfg.Link.Name != "" {
		options = append(options, grpc.WithUserAgent(namePrefix+url.QueryEscape(cfg.Link.Name)))
	}
	return options
}
