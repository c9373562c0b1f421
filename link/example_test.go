package link_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/ucxrx/ucxrx/link"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	server := must(link.New(link.Config{}))
	defer server.Close()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }() // until Close
	go func() {
		_ = server.Handle(ctx, 4, func(ctx context.Context, m link.Message) error { // the same
			return m.Reply(ctx, fmt.Appendf(nil, "%s, %s", m.Bytes(), m.From().Name()))
		})
	}()

	client := must(link.New(link.Config{Name: "client"})) // usually in another process
	defer client.Close()
	reply := must(client.Client(listener.Addr().String()).Call(ctx, 0, []byte("hello")))
	defer reply.Release()
	fmt.Printf("%s\n", reply.Bytes())
	// Output: hello, client
}
