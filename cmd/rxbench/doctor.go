package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/doctor"
)

const doctorUsage = `rxbench doctor prints UCX's version and transports, the limits of this machine,
and what each means for a pool. It takes no flags and makes no connection.
`

func parseDoctor(args []string) (func(context.Context) error, error) {
	switch {
	case len(args) == 0:
		return func(context.Context) error { return doctor.Report(os.Stdout) }, nil
	case args[0] == "-h" || strings.EqualFold(args[0], "--help"):
		return func(context.Context) error {
			_, err := fmt.Print(doctorUsage)
			return err
		}, nil
	}
	return nil, fmt.Errorf("doctor takes no arguments; leave out %q", strings.Join(args, " "))
}
