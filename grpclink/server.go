package grpclink

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/stats"

	"github.com/ucxrx/ucxrx/link"
)

// ServerConfig sets up a Server. All of it applies to both paths.
type ServerConfig struct {
	// Link selects the fast path's routes, who may connect and a logger. Its MaxSize is at
	// least 64 KiB. Zero leaves the size of requests to MaxRecvMsgSize.
	Link link.Config
	// Credentials secure each connection, as in grpc.Creds. Nil means none.
	Credentials credentials.TransportCredentials
	// Interceptors run in order, the first outermost.
	UnaryInterceptors  []grpc.UnaryServerInterceptor
	StreamInterceptors []grpc.StreamServerInterceptor
	// StatsHandlers get grpc-go's events, in order.
	StatsHandlers []stats.Handler
	// MaxRecvMsgSize and MaxSendMsgSize bound each message. Zero means 4 MiB and
	// 2 GiB, as in grpc-go.
	MaxRecvMsgSize, MaxSendMsgSize int
	// MaxHandlers is how many calls and streams are served at once, for all clients.
	// Zero means 32,768, which is also the most. Further ones wait, up to 16,384 with
	// 256 MiB of requests, and the rest fail with codes.ResourceExhausted.
	MaxHandlers int
}

// Server serves gRPC services to any client, and to grpclink's on the fast path.
type Server struct {
	cfg      ServerConfig // with defaults
	grpc     *grpc.Server // has the listeners, and the clients that speak HTTP/2
	node     *link.Node   // has the others
	coder    coder
	unary    grpc.UnaryServerInterceptor
	stream   grpc.StreamServerInterceptor
	services services
	gate     gate

	listening     context.Context // ends when a stop begins
	stopListening context.CancelFunc
	connections   sync.WaitGroup // of the fast path
	stopped       chan struct{}
	markStopped   func()
	handled       chan struct{} // closed when every handler of the fast path has returned
}

var _ grpc.ServiceRegistrar = (*Server)(nil)

// anyKeepalive takes the pings of clients that were set up for the server's policy before it had grpclink.
var anyKeepalive = keepalive.EnforcementPolicy{MinTime: 500 * time.Millisecond, PermitWithoutStream: true}

// NewServer returns a server with no services and no listeners. Stop or GracefulStop frees it.
func NewServer(cfg ServerConfig) (_ *Server, err error) {
	if cfg, err = cfg.withDefaults(); err != nil {
		return nil, err
	}
	s := &Server{
		cfg:    cfg,
		coder:  newCoder(cfg.MaxSendMsgSize, cfg.MaxRecvMsgSize),
		unary:  chainUnary(cfg.UnaryInterceptors),
		stream: chainStream(cfg.StreamInterceptors),
		gate:   gate{running: make(chan struct{}, cfg.MaxHandlers)},

		stopped: make(chan struct{}),
		handled: make(chan struct{}),
	}
	if s.node, err = newNode(cfg.Link, cfg.MaxRecvMsgSize); err != nil {
		return nil, err
	}
	s.grpc = grpc.NewServer(s.serverOptions()...)
	s.listening, s.stopListening = context.WithCancel(context.Background())
	s.markStopped = sync.OnceFunc(func() { close(s.stopped) })
	go func() {
		defer close(s.handled)
		_ = s.node.Handle(context.Background(), linkHandlers, s.handle) // it ends only with the node
	}()
	return s, nil
}

func (cfg ServerConfig) withDefaults() (_ ServerConfig, err error) {
	switch {
	case cfg.MaxRecvMsgSize < 0 || cfg.MaxSendMsgSize < 0:
		return cfg, fmt.Errorf("grpclink: MaxRecvMsgSize is %d and MaxSendMsgSize %d: use positive sizes, or 0 for the defaults",
			cfg.MaxRecvMsgSize, cfg.MaxSendMsgSize)
	case cfg.MaxHandlers < 0 || cfg.MaxHandlers > mostHandlers:
		return cfg, fmt.Errorf("grpclink: MaxHandlers is %d: use 1 to %d, or 0 for the default", cfg.MaxHandlers, mostHandlers)
	}
	cfg.MaxRecvMsgSize = min(cmp.Or(cfg.MaxRecvMsgSize, defaultMaxRecv), largestMessage(cfg.Link))
	cfg.MaxSendMsgSize = cmp.Or(cfg.MaxSendMsgSize, maxMessage)
	cfg.MaxHandlers = cmp.Or(cfg.MaxHandlers, mostHandlers)
	cfg.Link.Logger = cmp.Or(cfg.Link.Logger, noLogger)
	if cfg.Link.Accept == nil {
		cfg.Link.Accept = link.SameUser
	}
	cfg.Credentials, err = credentialsFor(cfg.Credentials, cfg.Link)
	return cfg, err
}

// serverOptions has no interceptors, since handlers.go runs them for both paths.
func (s *Server) serverOptions() []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.Creds(sortingCredentials{s.cfg.Credentials, s}),
		grpc.InTapHandle(s.admitCall),
		grpc.UnknownServiceHandler(s.serveLateService),
		grpc.MaxRecvMsgSize(s.cfg.MaxRecvMsgSize),
		grpc.MaxSendMsgSize(s.cfg.MaxSendMsgSize),
		grpc.MaxHeaderListSize(maxMetadata),
		grpc.KeepaliveEnforcementPolicy(anyKeepalive),
	}
	for _, handler := range s.cfg.StatsHandlers {
		options = append(options, grpc.StatsHandler(withOwnPeer{handler}))
	}
	return options
}

// Serve takes clients from l, which may be TCP, a Unix socket or TLS, and closes it.
// It returns nil when Stop or GracefulStop has finished, and an error if l fails.
func (s *Server) Serve(l net.Listener) error {
	s.services.freeze()
	if err := s.grpc.Serve(l); err != nil {
		return err
	}
	<-s.stopped
	return nil
}

// GracefulStop stops listening, lets the calls and streams that have begun run to
// their end, and closes. Clients take all others to another server, or to the next at that
// address. A stopped client is then dropped after ten times Link.Linger. Stop cuts it short.
func (s *Server) GracefulStop() {
	s.stop(s.grpc.GracefulStop, func() {
		_ = s.node.Shutdown(context.Background()) // Link.Logger has the clients that went meanwhile
		<-s.handled
	})
}

// Stop ends the handlers' contexts, and fails their calls with codes.Unavailable.
// It waits up to Link.Linger for the clients' goodbyes, and not for the handlers.
func (s *Server) Stop() {
	s.stop(s.grpc.Stop, func() { _ = s.node.Close() }) // as above
}

// stop ends both paths at once, so that the calls of neither keep the other open.
func (s *Server) stop(http2, fast func()) {
	s.stopListening()
	http2Stopped := make(chan struct{})
	go func() {
		defer close(http2Stopped)
		http2()
	}()
	fast()
	<-http2Stopped
	s.connections.Wait()
	s.markStopped()
}
