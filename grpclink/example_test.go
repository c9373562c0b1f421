package grpclink_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"log/slog"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/ucxrx/ucxrx/grpclink"
	"github.com/ucxrx/ucxrx/link"
)

func logCall(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	fmt.Println("serving", info.FullMethod)
	return next(ctx, request)
}

func Example() {
	server, err := grpclink.NewServer(grpclink.ServerConfig{
		Link:              link.Config{Logger: slog.Default()},
		UnaryInterceptors: []grpc.UnaryServerInterceptor{logCall},
		MaxRecvMsgSize:    16 << 20,
	})
	if err != nil {
		log.Panic(err)
	}
	defer server.GracefulStop()
	healthpb.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	go func() { _ = server.Serve(listener) }()

	conn, err := grpclink.NewClient(listener.Addr().String(), grpclink.ClientConfig{
		CallOptions: []grpc.CallOption{grpc.WaitForReady(true)},
	})
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	response, err := healthpb.NewHealthClient(conn).Check(context.Background(), &healthpb.HealthCheckRequest{})
	fmt.Println(response.GetStatus(), err)
	// Output:
	// serving /grpc.health.v1.Health/Check
	// SERVING <nil>
}

func ExampleClientConfig() {
	var server, client *tls.Config // each with its certificate, and those that it trusts

	s, err := grpclink.NewServer(grpclink.ServerConfig{Credentials: credentials.NewTLS(server)})
	if err != nil {
		log.Panic(err)
	}
	defer s.Stop()

	conn, err := grpclink.NewClient("dns:///store.example:7000", grpclink.ClientConfig{
		Credentials:   credentials.NewTLS(client),
		ServiceConfig: `{"loadBalancingPolicy": "round_robin"}`,
	})
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()

	showPath := grpclink.OnPath(func(path grpclink.Path) { log.Print("over ", path) })
	fmt.Println(healthpb.NewHealthClient(conn).Check(context.Background(), &healthpb.HealthCheckRequest{}, showPath))
}
