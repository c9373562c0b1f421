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
		for {
			m, err := server.Recv(ctx)
			if err != nil {
				return
			}
			if err := m.Reply(ctx, fmt.Appendf(nil, "%s, %s", m.Bytes(), m.From().Name())); err != nil {
				log.Print(err)
			}
			m.Release()
		}
	}()

	client := must(link.New(link.Config{Name: "client"})) // usually in another process
	defer client.Close()
	peer := must(client.Dial(ctx, listener.Addr().String()))
	reply := must(peer.Call(ctx, 0, []byte("hello")))
	defer reply.Release()
	fmt.Printf("%s\n", reply.Bytes())
	// Output: hello, client
}
