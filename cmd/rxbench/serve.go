package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contender"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
)

// listen serves one run and returns, as ucx_perftest's server does.
func listen(ctx context.Context, o options.Options) error {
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
	if o.AllowRMA {
		say("--allow-rma: any client may read and write all of this process's memory")
	}
	say("listening on " + listener.Addr().String())
	for {
		conn, err := listener.Accept()
		if err == nil {
			err = harness.Serve(ctx, contender.ForClients(o.AllowRMA), conn)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !errors.Is(err, harness.ErrNoRun) {
			return err
		}
		say(fmt.Sprintf("%v: %v", conn.RemoteAddr(), err))
	}
}
