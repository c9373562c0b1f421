// Rxbench measures the latency and bandwidth of tagged messages, active messages,
// puts and gets, with the test names and flags of ucx_perftest.
// See rxbench --help and docs/rxbench.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contender"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/doctor"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
	"github.com/ucxrx/ucxrx/internal/ucx"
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
	o, err := options.Parse(args)
	if err != nil {
		say(err.Error())
		return exitUsage
	}
	// Standard output is for results alone.
	ucp.SetLogger(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	ucx.TakeAllLogs()

	if err = play(interruptible(), o); err == nil {
		return 0
	}
	if !errors.Is(err, errTold) {
		say(err.Error())
	}
	return exitStatus(err)
}

func play(ctx context.Context, o options.Options) error {
	if o.Role != options.SelfContained { // which shares its CPUs out
		if err := harness.Pin(o.CPUs); err != nil {
			return err
		}
	}
	switch o.Role {
	case options.SelfContained:
		return measureInJob(ctx, o)
	case options.Client:
		crew, err := dialServer(ctx, o)
		return measure(ctx, o, crew, err)
	case options.Server:
		return listen(ctx, o)
	case options.Second:
		if harness.ServeParent(ctx, contender.Open) != nil {
			return errTold
		}
		return nil
	case options.Compare:
		return runComparison(ctx, o)
	case options.Doctor:
		return doctor.Report(os.Stdout)
	}
	_, err := fmt.Print(o.Text)
	return err
}

// say writes one line for the user.
func say(text string) {
	fmt.Fprintln(os.Stderr, "rxbench:", strings.ReplaceAll(text, "\n", "; "))
}

func exitStatus(err error) int {
	var stopped interruption
	if errors.As(err, &stopped) {
		return exitSignal + int(stopped.signal)
	}
	return exitFailed
}

// interruption is the cause of a run that a signal ended.
type interruption struct{ signal syscall.Signal }

func (interruption) Error() string { return "interrupted" }

// interruptible returns a context that the first Ctrl-C or SIGTERM ends. A
// second one kills the process.
func interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		first, _ := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		cancel(interruption{first})
	}()
	return ctx
}
