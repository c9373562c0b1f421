// Echo-server answers each call with its own content. Usage: echo-server HOST:PORT
package main

import (
	"context"
	"log"
	"net"
	"os"

	"github.com/ucxrx/ucxrx/link"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: echo-server HOST:PORT")
	}
	node, err := link.New(link.Config{Name: "echo"})
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Print("serving at ", listener.Addr())
	go func() { log.Fatal(node.Serve(listener)) }()

	for ctx := context.Background(); ; {
		m, err := node.Recv(ctx)
		if err != nil {
			log.Fatal(err)
		}
		if err := m.Reply(ctx, m.Bytes()); err != nil {
			log.Printf("%q: %v", m.From().Name(), err)
		}
		m.Release()
	}
}
