// Package contender has the ends that the harness measures.
package contender

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// openers has a line for each contender. A new one also needs rows in package compare.
var openers = map[harness.Contender]harness.Opener{
	harness.Reserve: openPool,
	harness.Grow:    openPool,
	harness.Probe:   openPool,
	harness.Fixed:   openPool,
	harness.Active:  openActive,
	harness.RMA:     openRMA,
	harness.Link:    openLink,
	harness.Region:  openRegion,
	harness.Posted:  openPosted,
	harness.NetConn: openSocket,
	harness.Bufio:   openBuffered,
	harness.CLoop:   openCLoop,
	harness.BareCgo: openBareCgo,
}

// Open opens any contender.
func Open(ctx context.Context, s harness.Setup) (harness.End, error) {
	open, known := openers[s.Contender]
	if !known {
		return nil, fmt.Errorf("no contender is called %q", s.Contender)
	}
	return open(ctx, s)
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
		s.Variant, s.Seat = harness.Variant{Cancellable: true}, 0
		return Open(ctx, s)
	}
}

var ucxTransports = map[harness.Transport][]string{harness.SHM: {"sm"}, harness.TCP: {"tcp"}, harness.RDMA: {"ib"}}

// UCXConfig selects the transport of s.
func UCXConfig(s harness.Setup) ucp.Config {
	config := ucp.Config{Transports: ucxTransports[s.Transport]}
	if s.Local && s.Transport != harness.RDMA {
		config.Devices = []string{"lo"}
	}
	if s.FastTCP {
		config.Settings = ucp.FastTCP()
	}
	return config
}

// callContext is what a contender passes to the library. Calls that cannot be
// cancelled are ended by closing their owner.
func callContext(ctx context.Context, s harness.Setup, owner io.Closer) context.Context {
	if s.Cancellable {
		return ctx
	}
	context.AfterFunc(ctx, func() { _ = owner.Close() })
	return context.Background()
}

// countedMeetRounds open a pass that has a Count: one wakes the ends, and one finds them polling.
const countedMeetRounds = 2

// runCounted is Run for a contender that has one peer, and a loop of n
// iterations for each role.
func runCounted(p harness.Pass, m *harness.Meter, loop func(role harness.Role, n int64) error) (harness.Tally, error) {
	greeting := harness.Pong
	if p.Role.SendsFirst() {
		greeting = harness.Ping
	}
	meet := func() error { return loop(greeting, countedMeetRounds) }
	return harness.Tally{}, m.Time(meet, func() (err error) {
		defer m.Lap(p.Count)
		if p.Gap == 0 {
			return loop(p.Role, p.Count)
		}
		for n := p.Count; n > 0 && err == nil; n-- {
			m.Pause(p.Gap)
			err = loop(p.Role, 1)
		}
		return err
	})
}

func wrongSize(sent, arrived int) error {
	return fmt.Errorf("a message of %d bytes arrived with %d", sent, arrived)
}

// messenger moves n messages at a time.
type messenger interface {
	send(n int64) error
	receive(n int64) error
}

// play is the loop of a messenger, which streams a batch at a time.
func play(e messenger, role harness.Role, n, batch int64) (err error) {
	for n > 0 && err == nil {
		step := int64(1)
		switch role {
		case harness.Ping:
			if err = e.send(1); err == nil {
				err = e.receive(1)
			}
		case harness.Pong:
			if err = e.receive(1); err == nil {
				err = e.send(1)
			}
		case harness.Pour:
			step = min(n, batch)
			err = e.send(step)
		case harness.Drain:
			step = min(n, batch)
			err = e.receive(step)
		}
		n -= step
	}
	return err
}
