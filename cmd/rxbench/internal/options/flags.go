package options

import (
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

const synopsis = `rxbench measures tagged messages, active messages, puts and gets.

Usage:
  rxbench [flags]               both ends on this machine
  rxbench --server [flags]      wait for one client's run
  rxbench HOST[:PORT] [flags]   run against that server
  rxbench compare [flags]       against C and Go's sockets; has its own --help
  rxbench doctor                what this machine offers a pool

Tests:
  tag_lat, tag_bw         tagged messages into an rxpool: ping-pong, stream
  ucp_am_lat, ucp_am_bw   active messages: ping-pong, stream
  ucp_put_bw, ucp_get     writing and reading the other end's memory (RMA)

Examples:
  rxbench --transport tcp --sizes 1..4MiB
  rxbench -t tag_bw -s 65536 -n 100000 -c 0,1
  rxbench --validate --mode grow --sizes 0,1..64MiB

Flags:
`

const doctorUsage = `rxbench doctor prints UCX's version and transports, the limits of this machine,
and what each means for a pool. It takes no flags and makes no connection.
`

const compareWord, doctorWord = "compare", "doctor"

func newFlagSet(command string) *pflag.FlagSet {
	f := pflag.NewFlagSet(command, pflag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.SortFlags = false
	f.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ToLower(name))
	})
	return f
}

// newFlags takes values as text, so that every complaint about one is ours.
func newFlags() *pflag.FlagSet {
	f := newFlagSet("rxbench")
	f.StringP("test", "t", "", "`TEST` to run (default tag_lat)")
	f.StringP("size", "s", "", "message `SIZE`, like 8, 4k or 1MiB; k is 1,024 (ucx_perftest reads 4k as 4)")
	f.String("sizes", "", "`LIST` of sizes and doubling ranges, like 0,1..4MiB")
	f.StringP("iterations", "n", "", "measure `N` iterations of each size (default: up to 1s of them)")
	f.StringP("warmup", "w", "", "warm up with `N` iterations (default: 10000, fewer if slow)")
	f.StringP("outstanding", "O", "", "at most `N` unfinished sends, puts or gets (default: 32, fewer above 2MiB; ucp_get: 1)")
	f.String("transport", "", "`KIND` to insist on: shm (or sm), tcp, rdma (or ib) or auto (the default)")
	f.String("mode", "", "pool `MODE` of the tag tests: reserve (the default), grow or probe")
	f.Bool("validate", false, "check every byte; the timings then include the checks")
	f.String("timeout", "", "give up on a peer that is silent for `TIME` (default 30s)")
	f.BoolP("final", "f", false, "print only final numbers, no progress")
	f.BoolP("csv", "v", false, "print ucx_perftest's CSV columns")
	f.Bool("json", false, "print one JSON document")
	f.StringP("cpus", "c", "", "run on this `LIST` of CPUs, like 0-3,6; a self-contained run gives each end half")
	f.Bool("server", false, "wait for a client, which chooses what to run")
	f.String("bind", "", "`ADDRESS` that the server listens on (default 127.0.0.1)")
	f.Bool("allow-rma", false, "serve ucp_put_bw and ucp_get, which open ALL of the server's memory to its client")
	f.StringP("port", "p", "", "the server's TCP `PORT` (default 13337)")
	f.Bool("version", false, "print the version of UCX in use")
	f.BoolP("help", "h", false, "print this text")
	f.Bool(harness.SecondFlag, false, "")
	f.Lookup(harness.SecondFlag).Hidden = true
	return f
}

// spelling names a flag the way most people write it.
func spelling(f *pflag.Flag) string {
	if f.Shorthand != "" {
		return "-" + f.Shorthand
	}
	return "--" + f.Name
}
