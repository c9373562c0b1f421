package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/term"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contender"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/options"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/scoreboard"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/spawn"
)

// playCompare is rxbench compare, in any of its roles.
func playCompare(ctx context.Context, c options.Comparison) error {
	switch c.Role {
	case options.Help:
		_, err := fmt.Print(options.CompareUsage())
		return err
	case options.Second:
		conn, err := spawn.Parent()
		if err != nil {
			return err
		}
		// It fails only if the parent has hung up, and that one says why.
		if contest.Play(conn, contender.Open) != nil {
			return errTold
		}
		return nil
	}
	if c.Dir != "" {
		if err := os.MkdirAll(c.Dir, 0o777); err != nil {
			return fmt.Errorf("%w; give --out a directory that you can write to", err)
		}
	}
	results, err := compare.Run(ctx, c.Plan, func(done, total int, next contest.Work) {
		showProgress(fmt.Sprintf("%d/%d %s", done+1, total, next))
	})
	showProgress("")
	status, err := statusOf(ctx, err)
	document, jsonErr := scoreboard.JSON(results, status, err)
	reports := map[options.Format][]byte{
		options.Table:     scoreboard.Table(results),
		options.JSON:      document,
		options.Benchstat: scoreboard.Benchstat(results),
	}
	_, printErr := os.Stdout.Write(reports[c.Format])
	err = errors.Join(err, jsonErr, printErr)
	if c.Dir == "" {
		return err
	}
	for format, name := range map[options.Format]string{
		options.Table: "compare.txt", options.JSON: "compare.json", options.Benchstat: "compare.bench",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(c.Dir, name), reports[format], 0o666))
	}
	return errors.Join(err, scoreboard.Plot(results, c.Dir))
}

// showProgress rewrites the terminal's last line.
func showProgress(text string) {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprint(os.Stderr, "\r\x1b[K", text)
	}
}
