package grpclink

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// services is what has been registered.
type services struct {
	mu      sync.Mutex
	info    map[string]grpc.ServiceInfo
	frozen  bool     // the grpc.Server takes no more
	methods sync.Map // *method by full name, read without the lock
}

type method struct {
	name    string // in full
	service any
	unary   grpc.MethodHandler // or nil
	stream  grpc.StreamDesc
}

// RegisterService is what generated Register functions call. It panics if the
// service is registered already, or impl is not of its type.
func (s *Server) RegisterService(desc *grpc.ServiceDesc, impl any) {
	if impl != nil {
		if want := reflect.TypeOf(desc.HandlerType).Elem(); !reflect.TypeOf(impl).Implements(want) {
			panic(fmt.Sprintf("grpclink: RegisterService: %T does not implement %v", impl, want))
		}
	}
	all := &s.services
	all.mu.Lock()
	defer all.mu.Unlock()
	if _, taken := all.info[desc.ServiceName]; taken {
		panic(fmt.Sprintf("grpclink: RegisterService: %q is registered already", desc.ServiceName))
	}
	info := grpc.ServiceInfo{Metadata: desc.Metadata}
	add := func(name string, m *method) {
		m.name = "/" + desc.ServiceName + "/" + name
		all.methods.Store(m.name, m)
		info.Methods = append(info.Methods, grpc.MethodInfo{Name: name, IsClientStream: m.stream.ClientStreams, IsServerStream: m.stream.ServerStreams})
	}
	overHTTP2 := grpc.ServiceDesc{ServiceName: desc.ServiceName}
	for _, given := range desc.Methods {
		m := &method{service: impl, unary: given.Handler}
		add(given.MethodName, m)
		given.Handler = func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			return s.unaryOverHTTP2(ctx, m, decode)
		}
		overHTTP2.Methods = append(overHTTP2.Methods, given)
	}
	for _, given := range desc.Streams {
		m := &method{service: impl, stream: given}
		add(given.StreamName, m)
		given.Handler = func(_ any, stream grpc.ServerStream) error { return s.streamOverHTTP2(stream, m) }
		overHTTP2.Streams = append(overHTTP2.Streams, given)
	}
	if !all.frozen {
		s.grpc.RegisterService(&overHTTP2, nil)
	}
	if all.info == nil {
		all.info = make(map[string]grpc.ServiceInfo)
	}
	all.info[desc.ServiceName] = info
}

// GetServiceInfo lists the services by name, as reflection.Register needs.
func (s *Server) GetServiceInfo() map[string]grpc.ServiceInfo {
	all := &s.services
	all.mu.Lock()
	defer all.mu.Unlock()
	list := make(map[string]grpc.ServiceInfo, len(all.info))
	for name, info := range all.info {
		info.Methods = slices.Clone(info.Methods)
		list[name] = info
	}
	return list
}

func (all *services) freeze() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.frozen = true
}

// findMethod takes a handler's context. It tells stats handlers of an unknown method what grpc-go would.
func (s *Server) findMethod(ctx context.Context, fullName string) (*method, error) {
	m, err := s.services.find(fullName)
	if _, _, wellFormed := cutMethod(fullName); err != nil && wellFormed && len(s.cfg.StatsHandlers) > 0 {
		newServerEvents(ctx, s.cfg.StatsHandlers, fullName).sentTrailer(nil)
	}
	return m, err
}

func cutMethod(fullName string) (service, name string, wellFormed bool) {
	slash := strings.LastIndex(fullName, "/")
	if slash < 1 || fullName[0] != '/' {
		return "", "", false
	}
	return fullName[1:slash], fullName[slash+1:], true
}

func (all *services) find(fullName string) (*method, error) {
	if m, ok := all.methods.Load(fullName); ok {
		return m.(*method), nil
	}
	service, name, wellFormed := cutMethod(fullName)
	if !wellFormed {
		return nil, status.Errorf(codes.Unimplemented, "malformed method name: %q", fullName)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if _, known := all.info[service]; known {
		return nil, status.Errorf(codes.Unimplemented, "unknown method %v for service %v", name, service)
	}
	return nil, status.Errorf(codes.Unimplemented, "unknown service %v", service)
}
