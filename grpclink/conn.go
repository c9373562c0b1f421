package grpclink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ucxrx/ucxrx/link"
)

// ClientConfig sets up a Conn.
type ClientConfig struct {
	// Link selects the routes, TLS and a logger. Its MaxSize is at
	// least 64 KiB. Zero leaves the size of responses to grpc.MaxCallRecvMsgSize.
	Link link.Config
	// Interceptors run in order, the first outermost. The *grpc.ClientConn that they
	// get makes its calls through this Conn, and is always idle.
	UnaryInterceptors  []grpc.UnaryClientInterceptor
	StreamInterceptors []grpc.StreamClientInterceptor
	// CallOptions come before each call's own.
	CallOptions []grpc.CallOption
}

// Conn is a client's connection to one server. It connects on first use, and again after a loss.
type Conn struct {
	// front runs the interceptors, which must be given a *grpc.ClientConn. The
	// innermost ones are ours, so it never connects.
	front    *grpc.ClientConn
	node     *link.Node
	client   *link.Client
	defaults settings
	life     context.Context // ends at Close
	kill     context.CancelFunc
}

var _ grpc.ClientConnInterface = (*Conn)(nil)

// NewClient returns a client of the grpclink server at target: "host:port", also
// behind "dns:///", "passthrough:///" or "tcp://", or "unix:path" or "unix-abstract:name".
// With Link.Dial, any other target is passed to that.
func NewClient(target string, cfg ClientConfig) (*Conn, error) {
	target = strings.TrimSpace(target)
	authority, err := authorityOf(target, cfg.Link.Dial != nil)
	if err != nil {
		return nil, err
	}
	c := new(Conn)
	c.defaults = settings{coder: newCoder(maxMessage, defaultMaxRecv), authority: authority}
	if c.node, err = newNode(cfg.Link, maxMessage); err != nil {
		return nil, err
	}
	c.front, err = grpc.NewClient(target,
		grpc.WithChainUnaryInterceptor(append(slices.Clone(cfg.UnaryInterceptors), c.invoke)...),
		grpc.WithChainStreamInterceptor(append(slices.Clone(cfg.StreamInterceptors), c.newStream)...),
		grpc.WithDefaultCallOptions(cfg.CallOptions...),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(neverDial))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("grpclink: %w", err), c.node.Close())
	}
	c.client = c.node.Client(target)
	c.life, c.kill = context.WithCancel(context.Background())
	return c, nil
}

func neverDial(context.Context, string) (net.Conn, error) {
	return nil, errors.New("grpclink: an interceptor's ClientConn has no connection of its own")
}

// Invoke makes a unary call. Generated stubs use it.
func (c *Conn) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	return c.front.Invoke(ctx, method, request, response, options...)
}

// NewStream starts a stream, without waiting for the server. Generated stubs use it.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.front.NewStream(ctx, desc, method, options...)
}

// Close fails open and later calls with codes.Canceled. It waits up to Link.Linger
// for the server's goodbye. Later calls return nil.
func (c *Conn) Close() error {
	c.kill()
	_ = c.front.Close()  // it fails only the second time
	_ = c.client.Close() // each call that is cut short gets an error of its own
	return c.node.Close()
}
