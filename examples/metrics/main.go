// Metrics is an echo server that logs its connections, and shows its statistics
// at /debug/vars. Usage: metrics HTTP-HOST:PORT HOST:PORT
package main

import (
	"context"
	"expvar"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/ucxrx/ucxrx/link"
)

type peerVars struct {
	Name, Addr, State string
	link.PeerStats
}

func publish(node *link.Node) {
	expvar.Publish("link", expvar.Func(func() any { return node.Stats() }))
	expvar.Publish("link_peers", expvar.Func(func() any {
		peers := []peerVars{}
		for _, p := range node.Peers() {
			peers = append(peers, peerVars{p.Name(), fmt.Sprint(p.RemoteAddr()), p.State().String(), p.Stats()})
		}
		return peers
	}))
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: metrics HTTP-HOST:PORT HOST:PORT")
	}
	node, err := link.New(link.Config{Name: "metrics", Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	publish(node)
	web, calls := listen(os.Args[1]), listen(os.Args[2])
	log.Printf("serving at %v and http://%v/debug/vars", calls.Addr(), web.Addr())
	go func() { log.Fatal(http.Serve(web, nil)) }()
	go func() { log.Fatal(node.Serve(calls)) }()
	log.Fatal(node.Handle(context.Background(), 16, func(ctx context.Context, m link.Message) error {
		return m.Reply(ctx, m.Bytes())
	}))
}

func listen(addr string) net.Listener {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		log.Fatal(err)
	}
	return l
}
