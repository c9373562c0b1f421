// Package contender implements contest.End for the contenders written in Go.
package contender

import (
	"context"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/cloop"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
	"github.com/ucxrx/ucxrx/ucp"
)

// ucxTransports are UCX's names.
var ucxTransports = map[contest.Transport]string{contest.SHM: "sm", contest.TCP: "tcp"}

// Open is a contest.Opener. A new contender needs a case here and rows in
// package compare.
func Open(e contest.Entry, seat int) (contest.End, error) {
	switch e.Contender {
	case contest.Reserve, contest.Grow, contest.Fixed, contest.Probe:
		return openPool(e, seat)
	case contest.Link:
		return openLink(e, seat)
	case contest.NetConn:
		return openSocket(e, seat)
	case contest.CLoop:
		return cloop.Open(e, seat, ucxTransports[e.Transport])
	}
	return nil, fmt.Errorf("no contender is called %q", e.Contender)
}

func ucxConfig(e contest.Entry) ucp.Config {
	config := ucp.Config{Transports: []string{ucxTransports[e.Transport]}, Devices: []string{"lo"}}
	if e.FastTCP {
		config.Settings = ucp.FastTCP()
	}
	return config
}

func contextOf(e contest.Entry) (context.Context, context.CancelFunc) {
	if e.Cancellable {
		return context.WithCancel(context.Background())
	}
	return context.Background(), func() {}
}
