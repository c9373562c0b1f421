package grpclink

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/ucxrx/ucxrx/link"
)

// ServerConfig sets up a Server.
type ServerConfig struct {
	// Link selects transports, who may connect and a logger. Its MaxSize is at
	// least 64 KiB. Zero leaves the size of requests to MaxRecvMsgSize.
	Link link.Config
	// Interceptors run in order, the first outermost.
	UnaryInterceptors  []grpc.UnaryServerInterceptor
	StreamInterceptors []grpc.StreamServerInterceptor
	// MaxRecvMsgSize and MaxSendMsgSize bound each message. Zero means 4 MiB and
	// 2 GiB, as in grpc-go.
	MaxRecvMsgSize, MaxSendMsgSize int
	// MaxHandlers is how many calls and streams are served at once, for all clients.
	// Zero means 32,768, which is also the most. Further ones wait, up to 16,384 with
	// 256 MiB of requests, and the rest fail with codes.ResourceExhausted.
	MaxHandlers int
}

// Server serves gRPC services to grpclink clients.
type Server struct {
	node     *link.Node
	coder    coder
	unary    grpc.UnaryServerInterceptor
	stream   grpc.StreamServerInterceptor
	services services
	gate     gate

	stopping    atomic.Bool
	stopped     chan struct{}
	markStopped func()
	handled     chan struct{} // closed when every handler has returned
}

var _ grpc.ServiceRegistrar = (*Server)(nil)

// NewServer returns a server with no services and no listeners. Stop or GracefulStop frees it.
func NewServer(cfg ServerConfig) (*Server, error) {
	switch {
	case cfg.MaxRecvMsgSize < 0 || cfg.MaxSendMsgSize < 0:
		return nil, fmt.Errorf("grpclink: MaxRecvMsgSize is %d and MaxSendMsgSize %d: use positive sizes, or 0 for the defaults",
			cfg.MaxRecvMsgSize, cfg.MaxSendMsgSize)
	case cfg.MaxHandlers < 0 || cfg.MaxHandlers > mostHandlers:
		return nil, fmt.Errorf("grpclink: MaxHandlers is %d: use 1 to %d, or 0 for the default", cfg.MaxHandlers, mostHandlers)
	}
	s := &Server{
		coder:  newCoder(cmp.Or(cfg.MaxSendMsgSize, maxMessage), min(cmp.Or(cfg.MaxRecvMsgSize, defaultMaxRecv), maxMessage)),
		unary:  chainUnary(cfg.UnaryInterceptors),
		stream: chainStream(cfg.StreamInterceptors),
		gate:   gate{running: make(chan struct{}, cmp.Or(cfg.MaxHandlers, mostHandlers))},

		stopped: make(chan struct{}),
		handled: make(chan struct{}),
	}
	s.markStopped = sync.OnceFunc(func() { close(s.stopped) })
	var err error
	if s.node, err = newNode(cfg.Link, s.coder.maxRecv); err != nil {
		return nil, err
	}
	go func() {
		defer close(s.handled)
		_ = s.node.Handle(context.Background(), linkHandlers, s.handle) // it ends only with the node
	}()
	return s, nil
}

// Serve takes clients from l, which may be TCP, a Unix socket or TLS, and closes it.
// It returns nil when Stop or GracefulStop has finished, and an error if l fails.
func (s *Server) Serve(l net.Listener) error {
	if s.stopping.Load() {
		_ = l.Close()
		return grpc.ErrServerStopped
	}
	err := s.node.Serve(l)
	if !s.stopping.Load() {
		return err
	}
	<-s.stopped
	return nil
}

// GracefulStop stops listening, lets the calls and streams that have begun run to
// their end, and closes. Clients take all others to the next server at that address.
// A stopped client is then dropped after ten times Link.Linger. Stop cuts it short.
func (s *Server) GracefulStop() {
	s.stopping.Store(true)
	_ = s.node.Shutdown(context.Background()) // Link.Logger has the clients that went meanwhile
	<-s.handled
	s.markStopped()
}

// Stop ends the handlers' contexts, and fails their calls with codes.Unavailable.
// It waits up to Link.Linger for the clients' goodbyes, and not for the handlers.
func (s *Server) Stop() {
	s.stopping.Store(true)
	_ = s.node.Close() // as above
	s.markStopped()
}

func (s *Server) handle(ctx context.Context, m link.Message) error {
	if !m.IsCall() {
		return errMalformed
	}
	call := &serverCall{server: s, coder: s.coder, message: m, stream: m.Stream(), linkCtx: ctx}
	call.ctx = handlerContext{Context: ctx, call: call}
	return call.serve()
}
