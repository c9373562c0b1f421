package grpclink

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
)

// Both paths reach a program's interceptors and handlers only through runUnary and runStream,
// and pass the gate on their way.

func (s *Server) runUnary(ctx context.Context, m *method, decode func(any) error) (_ any, err error) {
	defer s.survivePanic(m, &err)
	return m.unary(m.service, ctx, decode, s.unary)
}

func (s *Server) runStream(stream grpc.ServerStream, m *method) (err error) {
	defer s.survivePanic(m, &err)
	if s.stream == nil {
		return m.stream.Handler(m.service, stream)
	}
	info := &grpc.StreamServerInfo{FullMethod: m.name, IsClientStream: m.stream.ClientStreams, IsServerStream: m.stream.ServerStreams}
	return s.stream(m.service, stream, info, m.stream.Handler)
}

func (s *Server) survivePanic(m *method, result *error) {
	if value := recover(); value != nil {
		*result = status.Errorf(codes.Internal, "grpclink: the handler panicked: %v", value)
		s.cfg.Link.Logger.Error("grpclink: handler panicked",
			slog.String("method", m.name), slog.String("cause", fmt.Sprint(value)), slog.String("stack", string(debug.Stack())))
	}
}

// unaryOverHTTP2 passes the gate with the request decoded, since grpc-go does not tell its size.
func (s *Server) unaryOverHTTP2(ctx context.Context, m *method, decode func(any) error) (any, error) {
	entered := s.gate.tryEnter()
	defer func() {
		if entered {
			s.gate.leave()
		}
	}()
	return s.runUnary(ctx, m, func(request any) error {
		if err := decode(request); err != nil || entered {
			return err
		}
		err := s.gate.enter(ctx, s.sizeOf(request)+incomingSize(ctx))
		entered = err == nil
		return err
	})
}

func (s *Server) streamOverHTTP2(stream grpc.ServerStream, m *method) error {
	if ctx := stream.Context(); !s.gate.tryEnter() {
		if err := s.gate.enter(ctx, incomingSize(ctx)); err != nil {
			return err
		}
	}
	defer s.gate.leave()
	return s.runStream(stream, m)
}

// serveLateService serves one that was registered after Serve, which grpc-go does not allow.
func (s *Server) serveLateService(_ any, stream grpc.ServerStream) error {
	name, _ := grpc.MethodFromServerStream(stream)
	m, err := s.services.find(name)
	switch {
	case err != nil:
		return err
	case m.unary == nil:
		return s.streamOverHTTP2(stream, m)
	}
	response, err := s.unaryOverHTTP2(stream.Context(), m, stream.RecvMsg)
	if err != nil {
		return err
	}
	return stream.SendMsg(response)
}

// sizeOf assumes the worst of a request that is no protocol buffer.
func (s *Server) sizeOf(request any) int {
	if m, ok := request.(protoadapt.MessageV1); ok {
		return proto.Size(protoadapt.MessageV2Of(m))
	}
	return s.cfg.MaxRecvMsgSize
}

func incomingSize(ctx context.Context) int {
	md, _ := metadata.FromIncomingContext(ctx)
	return metadataSize(md)
}
