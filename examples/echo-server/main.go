// Echo-server answers each call with its own content, until SIGTERM or Ctrl-C.
// Usage: echo-server HOST:PORT
package main

import (
	"context"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ucxrx/ucxrx/link"
)

func echo(ctx context.Context, m link.Message) error { return m.Reply(ctx, m.Bytes()) }

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: echo-server HOST:PORT")
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	node, err := link.New(link.Config{Name: "echo"})
	check(err)
	listener, err := net.Listen("tcp", os.Args[1])
	check(err)
	log.Print("serving at ", listener.Addr())
	go func() { log.Print(node.Serve(listener)) }()
	go func() { check(node.Handle(context.Background(), 16, echo)) }()

	<-stop
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	check(node.Shutdown(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
