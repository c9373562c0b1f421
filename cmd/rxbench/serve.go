package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/affinity"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/session"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/spawn"
)

// listen serves one run and returns, as ucx_perftest's server does.
func listen(ctx context.Context, o options.Options, side session.Side) error {
	if err := affinity.Pin(o.CPUs); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.Address)
	if err != nil {
		return fmt.Errorf("%w; choose another port with -p or another address with --bind", err)
	}
	hangUp := func() { _ = listener.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	if len(o.Ignored) > 0 {
		say("the client chooses what to run; ignoring " + strings.Join(o.Ignored, " "))
	}
	say("listening on " + listener.Addr().String())
	for {
		conn, err := listener.Accept()
		if err == nil {
			err = session.Serve(ctx, conn, side)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !errors.Is(err, session.ErrNoRun) {
			return err
		}
		say(fmt.Sprintf("%v: %v", conn.RemoteAddr(), err))
	}
}

// serveParent is the second process of a self-contained run.
func serveParent(ctx context.Context, o options.Options, side session.Side) error {
	if err := affinity.Pin(o.CPUs); err != nil {
		return err
	}
	conn, err := spawn.Parent()
	if err != nil {
		return err
	}
	if session.Serve(ctx, conn, side) != nil {
		return errTold
	}
	return nil
}
