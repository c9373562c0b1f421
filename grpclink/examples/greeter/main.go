// Greeter is an ordinary gRPC service and its client. Two lines, each under the
// one that it replaces, make it run over UCX.
//
//	greeter serve 127.0.0.1:7000
//	greeter greet 127.0.0.1:7000 Europe Asia Africa
package main

//go:generate protoc --go-grpc_out=. greeter.proto

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ucxrx/ucxrx/grpclink"
)

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && strings.EqualFold(args[0], "serve"):
		serve(args[1])
	case len(args) > 2 && strings.EqualFold(args[0], "greet"):
		greet(args[1], args[2:])
	default:
		log.Fatal("usage: greeter serve ADDRESS, or greeter greet ADDRESS NAME...")
	}
}

func serve(addr string) {
	// was: server := grpc.NewServer()
	server := must(grpclink.NewServer(grpclink.ServerConfig{}))
	RegisterGreeterServer(server, greeter{})
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())

	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(terminated, server.GracefulStop)
	listener := must(net.Listen("tcp", addr))
	log.Print("serving at ", listener.Addr())
	check(server.Serve(listener))
}

func greet(addr string, names []string) {
	// was: conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	conn := must(grpclink.NewClient(addr, grpclink.ClientConfig{}))
	defer conn.Close()
	client := NewGreeterClient(conn)

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	fmt.Println(must(client.Greet(ctx, wrapperspb.String(names[0]))).GetValue())
	stream := must(client.GreetAll(ctx))
	for _, name := range names[1:] {
		_ = stream.Send(wrapperspb.String(name)) // Recv has the cause of a failure
		fmt.Println(must(stream.Recv()).GetValue())
	}
	check(stream.CloseSend())
}

type greeter struct{ UnimplementedGreeterServer }

type text = wrapperspb.StringValue

func (greeter) Greet(_ context.Context, name *text) (*text, error) {
	if name.GetValue() == "" {
		return nil, status.Error(codes.InvalidArgument, "the name is empty")
	}
	return wrapperspb.String("Hello, " + name.GetValue()), nil
}

func (g greeter) GreetAll(stream grpc.BidiStreamingServer[text, text]) error {
	for {
		name, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		greeting, err := g.Greet(stream.Context(), name)
		if err != nil {
			return err
		}
		if err := stream.Send(greeting); err != nil {
			return err
		}
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
