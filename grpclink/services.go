package grpclink

import (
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
	methods sync.Map // *method by full name, read without the lock
}

type method struct {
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
		all.methods.Store("/"+desc.ServiceName+"/"+name, m)
		info.Methods = append(info.Methods, grpc.MethodInfo{Name: name, IsClientStream: m.stream.ClientStreams, IsServerStream: m.stream.ServerStreams})
	}
	for _, m := range desc.Methods {
		add(m.MethodName, &method{service: impl, unary: m.Handler})
	}
	for _, m := range desc.Streams {
		add(m.StreamName, &method{service: impl, stream: m})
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

func (all *services) find(fullName string) (*method, error) {
	if m, ok := all.methods.Load(fullName); ok {
		return m.(*method), nil
	}
	slash := strings.LastIndex(fullName, "/")
	if slash < 1 || fullName[0] != '/' {
		return nil, status.Errorf(codes.Unimplemented, "malformed method name: %q", fullName)
	}
	service, name := fullName[1:slash], fullName[slash+1:]
	all.mu.Lock()
	defer all.mu.Unlock()
	if _, known := all.info[service]; known {
		return nil, status.Errorf(codes.Unimplemented, "unknown method %v for service %v", name, service)
	}
	return nil, status.Errorf(codes.Unimplemented, "unknown service %v", service)
}
