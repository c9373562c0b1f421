// Package contender has the ends that the harness measures.
package contender

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// Open opens any contender. A new one also needs rows in package compare.
func Open(ctx context.Context, s harness.Setup) (harness.End, error) {
	switch s.Contender {
	case harness.Reserve, harness.Grow, harness.Probe, harness.Fixed:
		return openPool(ctx, s)
	case harness.Active:
		return openActive(ctx, s)
	case harness.RMA:
		return openRMA(ctx, s)
	case harness.Link:
		return openLink(ctx, s)
	case harness.Region:
		return openRegion(ctx, s)
	case harness.NetConn, harness.Bufio:
		return openSocket(ctx, s)
	case harness.CLoop, harness.BareCgo:
		return openCLoop(ctx, s)
	}
	return nil, fmt.Errorf("no contender is called %q", s.Contender)
}

// ForClients opens only what a client that has come over the network may ask for.
// RMA would give it all of this process, so that takes the server's own consent.
func ForClients(allowRMA bool) harness.Opener {
	return func(ctx context.Context, s harness.Setup) (harness.End, error) {
		switch {
		case s.Contender == harness.RMA && !allowRMA:
			return nil, errors.New("puts and gets let a client read and write all of the server's memory; " +
				"if you trust all who can reach it, start the server with --allow-rma")
		case s.Contender != harness.RMA && s.Contender != harness.Active && !slices.Contains(harness.Modes, s.Contender):
			return nil, fmt.Errorf("unknown mode %q", s.Contender)
		}
		s.Variant, s.Seat = harness.Variant{}, 0
		return Open(ctx, s)
	}
}

var ucxTransports = map[harness.Transport][]string{harness.SHM: {"sm"}, harness.TCP: {"tcp"}, harness.RDMA: {"ib"}}

// ucxConfig selects the transport of s. It is the only place that turns Config.RMA on.
func ucxConfig(s harness.Setup) ucp.Config {
	config := ucp.Config{Transports: ucxTransports[s.Transport], RMA: s.Contender == harness.RMA}
	if s.Local && s.Transport != harness.RDMA {
		config.Devices = []string{"lo"}
	}
	return config
}

// NewContext starts UCX for s.
func NewContext(s harness.Setup) (*ucp.Context, error) {
	c, err := ucp.NewContext(ucxConfig(s))
	if err != nil {
		return nil, fmt.Errorf("start UCX with transport %s: %w", s.Transport, err)
	}
	return c, nil
}
