// Rxbench measures the latency and bandwidth of tagged messages received through
// an rxpool, with the flags and units of ucx_perftest.
//
//	rxbench               both ends on this machine
//	rxbench --server      wait for one client's run
//	rxbench HOST          run against that server
//	rxbench compare       against C and Go's sockets
//	rxbench doctor        what this machine offers a pool
//
// See rxbench --help and docs/rxbench.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/poolbench"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/session"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	exitFailed = 1
	exitUsage  = 2
	exitSignal = 128 // plus the signal's number, as in a shell
)

// errTold is a failure that another process reports to the user.
var errTold = errors.New("already reported")

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	command, err := parse(args)
	if err != nil {
		say(err.Error())
		return exitUsage
	}
	// Standard output is for results alone.
	ucp.SetLogger(slog.New(slog.NewTextHandler(os.Stderr, nil)))

	var stopped interruption
	switch err := command(interruptible()); {
	case err == nil:
		return 0
	case errors.As(err, &stopped):
		say(err.Error())
		return exitSignal + int(stopped.signal)
	case errors.Is(err, errTold):
		return exitFailed
	default:
		say(err.Error())
		return exitFailed
	}
}

func parse(args []string) (func(context.Context) error, error) {
	if len(args) > 0 && strings.EqualFold(args[0], options.CompareWord) {
		c, err := options.ParseCompare(args[1:], ucp.Version())
		return func(ctx context.Context) error { return playCompare(ctx, c) }, err
	}
	if len(args) > 0 && strings.EqualFold(args[0], options.DoctorWord) {
		return parseDoctor(args[1:])
	}
	o, err := options.Parse(args)
	return func(ctx context.Context) error { return play(ctx, o) }, err
}

func play(ctx context.Context, o options.Options) (err error) {
	side := session.Side{Open: poolbench.Open, UCX: ucp.Version()}
	switch o.Role {
	case options.Help:
		_, err = fmt.Print(options.Usage())
	case options.Version:
		_, err = fmt.Println("rxbench on UCX", side.UCX)
	case options.Server:
		err = listen(ctx, o, side)
	case options.Second:
		err = serveParent(ctx, o, side)
	case options.Client, options.SelfContained:
		err = measure(ctx, o, side)
	}
	return err
}

// say writes one line for the user.
func say(text string) {
	fmt.Fprintln(os.Stderr, "rxbench:", strings.ReplaceAll(text, "\n", "; "))
}
