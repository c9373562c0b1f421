// Echo-client calls echo-server. Usage: echo-client HOST:PORT TEXT
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/ucxrx/ucxrx/link"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: echo-client HOST:PORT TEXT")
	}
	node, err := link.New(link.Config{Name: "client"})
	check(err)
	defer func() { check(node.Close()) }()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	reply, err := node.Client(os.Args[1]).Call(ctx, 0, []byte(os.Args[2]))
	check(err)
	defer reply.Release()
	fmt.Printf("%s over %v\n", reply.Bytes(), reply.From().Transports())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
