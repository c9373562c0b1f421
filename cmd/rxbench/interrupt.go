package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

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
