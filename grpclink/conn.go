package grpclink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/stats"

	"github.com/ucxrx/ucxrx/link"
)

// ClientConfig sets up a Conn. All of it applies to both paths.
type ClientConfig struct {
	// Link selects the fast path's routes, a dialer and a logger. Its MaxSize is at
	// least 64 KiB. Zero leaves the size of responses to grpc.MaxCallRecvMsgSize.
	Link link.Config
	// Credentials secure each connection, as in grpc.WithTransportCredentials. Nil means none.
	Credentials credentials.TransportCredentials
	// PerRPCCredentials go with every call, as in grpc.WithPerRPCCredentials.
	PerRPCCredentials []credentials.PerRPCCredentials
	// ServiceConfig is JSON that holds unless the resolver has one, as in grpc.WithDefaultServiceConfig.
	ServiceConfig string
	// Resolvers come before the registered ones, as in grpc.WithResolvers.
	Resolvers []resolver.Builder
	// Interceptors run in order, the first outermost.
	UnaryInterceptors  []grpc.UnaryClientInterceptor
	StreamInterceptors []grpc.StreamClientInterceptor
	// StatsHandlers get grpc-go's events, in order.
	StatsHandlers []stats.Handler
	// CallOptions come before each call's own.
	CallOptions []grpc.CallOption
}

// Conn is a client of one service. It connects on first use, and again after a loss.
type Conn struct {
	cfg ClientConfig // with defaults
	// grpc resolves, connects, balances and runs the interceptors. The innermost ones are
	// ours, and give it only the calls that go over HTTP/2.
	grpc     *grpc.ClientConn
	node     *link.Node
	views    views
	defaults settings

	mu      sync.Mutex      // keeps a session from beginning once life has ended
	life    context.Context // ends at Close
	kill    context.CancelFunc
	running sync.WaitGroup // the goroutines of the fast path's connections
	closing sync.Once
}

var _ grpc.ClientConnInterface = (*Conn)(nil)

// NewClient returns a client of the gRPC servers at target, which is as for grpc.NewClient or
// link.ParseAddress. Link.Dial gets a host's name unresolved, and any target that no resolver
// knows; only "dns:///" beside a ServiceConfig is resolved for it.
func NewClient(target string, cfg ClientConfig) (_ *Conn, err error) {
	if target, err = cfg.grpcTarget(target); err != nil {
		return nil, err
	}
	if cfg.Credentials, err = credentialsFor(cfg.Credentials, cfg.Link); err != nil {
		return nil, err
	}
	cfg.Link.Logger = cmp.Or(cfg.Link.Logger, noLogger)
	c := &Conn{cfg: cfg, defaults: settings{coder: newCoder(unset, unset)}}
	c.views.update(func(v *view) { v.state = connectivity.Idle })
	if c.node, err = newNode(cfg.Link, maxMessage); err != nil {
		return nil, err
	}
	if c.grpc, err = grpc.NewClient(target, c.dialOptions(target)...); err != nil {
		return nil, errors.Join(fmt.Errorf("grpclink: %w", err), c.node.Close())
	}
	c.life, c.kill = context.WithCancel(context.Background())
	go c.followState()
	return c, nil
}

// followState passes the ClientConn's state on to waiting calls, until either is closed.
func (c *Conn) followState() {
	for state := connectivity.Idle; state != connectivity.Shutdown; {
		c.grpc.WaitForStateChange(context.Background(), state)
		state = c.grpc.GetState()
		c.views.update(func(v *view) { v.state = state })
	}
	_ = c.Close() // a library may have closed the ClientConn, and nobody waits for the result
}

// ClientConn is for libraries that want one. Its calls are this Conn's, and take the same
// paths. To close either is to close both.
func (c *Conn) ClientConn() *grpc.ClientConn { return c.grpc }

// Invoke makes a unary call. Generated stubs use it.
func (c *Conn) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	return c.grpc.Invoke(ctx, method, request, response, options...)
}

// NewStream starts a stream, without waiting for the server's handler. Generated stubs use it.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.grpc.NewStream(ctx, desc, method, options...)
}

// Close fails open and later calls with codes.Canceled. It waits up to Link.Linger
// for the servers' goodbyes. Later calls return nil.
func (c *Conn) Close() (err error) {
	c.closing.Do(func() {
		c.mu.Lock()
		c.kill()
		c.mu.Unlock()
		_ = c.grpc.Close() // it fails only the second time
		err = c.node.Close()
		c.running.Wait()
	})
	return err
}
