// Package options turns a command line into what to do. Each of its errors is
// one line that names the fix.
package options

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/compare"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

const (
	defaultPort   = 13337 // as in ucx_perftest
	maxIterations = 1_000_000_000_000
)

// Role is the part that this process plays.
type Role int

// The roles.
const (
	SelfContained Role = iota // the client of a Second that it starts
	Second
	Client
	Server
	Compare
	Doctor
	Inform // print Text
)

// Options is a checked command line.
type Options struct {
	Role    Role
	Address string // host:port to dial or to listen on
	CPUs    []int
	Setup   harness.Setup
	Plan    harness.Plan
	Format  report.Format
	Final   bool
	// AllowRMA lets a server's client run puts and gets.
	AllowRMA bool
	// Ignored lists a server's flags that only a client can act on. They are
	// no error, since ucx_perftest's users give both ends the same line.
	Ignored []string

	Comparison compare.Plan
	Dir        string // for a comparison's every format and its plots
	Text       string
}

// parser keeps the first error, so that the flags read as a list.
type parser struct {
	flags *pflag.FlagSet
	err   error
}

func newParser(flags *pflag.FlagSet, args []string) (*parser, error) {
	if err := checkDashes(flags, args); err != nil {
		return nil, err
	}
	if err := flags.Parse(args); err != nil {
		return nil, withHint(flags, err)
	}
	return &parser{flags: flags}, nil
}

// Parse reads the arguments after the program's name.
func Parse(args []string) (Options, error) {
	switch {
	case len(args) > 0 && strings.EqualFold(args[0], compareWord):
		return parseCompare(args[1:])
	case len(args) > 0 && strings.EqualFold(args[0], doctorWord):
		return parseDoctor(args[1:])
	}
	p, err := newParser(newFlags(), args)
	switch {
	case err != nil:
		return Options{}, err
	case p.on("help"):
		return Options{Role: Inform, Text: synopsis + p.flags.FlagUsages()}, nil
	case p.on("version"):
		return Options{Role: Inform, Text: fmt.Sprintln("rxbench on UCX", ucp.Version())}, nil
	}
	p.err = checkWords(p.flags)
	p.refuseIf(p.on("csv") && p.on("json"), "-v and --json are two formats; keep one")
	o := Options{Final: p.on("final"), Format: p.format("csv", report.CSV), CPUs: value(p, "cpus", nil, parseCPUs)}
	o.Plan = p.plan()
	o.Setup = harness.Setup{
		Transport: p.transport(harness.Auto, harness.Transports),
		Contender: p.contender(o.Plan.Test),
		Largest:   slices.Max(o.Plan.Sizes),
		Timeout:   p.duration("timeout", harness.Timeout, harness.MinTimeout, harness.MaxTimeout),
	}
	o.Role, o.Address = p.role()
	if o.Role == Server {
		o.AllowRMA, o.Ignored = p.on("allow-rma"), p.clientFlags()
	}
	return o, p.err
}

func parseDoctor(args []string) (Options, error) {
	switch {
	case len(args) == 0:
		return Options{Role: Doctor}, nil
	case args[0] == "-h" || strings.EqualFold(args[0], "--help"):
		return Options{Role: Inform, Text: doctorUsage}, nil
	}
	return Options{}, fmt.Errorf("doctor takes no arguments; leave out %q", strings.Join(args, " "))
}

func (p *parser) on(name string) bool { return p.flags.Lookup(name).Value.String() == "true" }

func (p *parser) refuseIf(wrong bool, fix string) {
	if wrong && p.err == nil {
		p.err = errors.New(fix)
	}
}

func value[T any](p *parser, name string, fallback T, parse func(string) (T, error)) T {
	f := p.flags.Lookup(name)
	if !f.Changed || p.err != nil {
		return fallback
	}
	v, err := parse(f.Value.String())
	if err != nil {
		p.err = fmt.Errorf("%s: %w", spelling(f), err)
		return fallback
	}
	return v
}

func choice[T ~string](p *parser, name string, fallback T, choices []T) T {
	return value(p, name, fallback, func(s string) (T, error) { return parseChoice(s, choices) })
}

func number[T int | int64](p *parser, name string, fallback, low, high T) T {
	return value(p, name, fallback, func(s string) (T, error) { return parseNumber(s, low, high) })
}

func (p *parser) transport(fallback harness.Transport, choices []harness.Transport) harness.Transport {
	return value(p, "transport", fallback, func(s string) (harness.Transport, error) { return parseTransport(s, choices) })
}

func (p *parser) duration(name string, fallback, low, high time.Duration) time.Duration {
	return value(p, name, fallback, func(s string) (time.Duration, error) { return parseDuration(s, fallback, low, high) })
}

// format is JSON, the command's other format if the named flag is on, or else a table.
func (p *parser) format(name string, other report.Format) report.Format {
	switch {
	case p.on(name):
		return other
	case p.on("json"):
		return report.JSON
	}
	return report.Table
}

func (p *parser) plan() harness.Plan {
	plan := harness.Plan{
		Test:       choice(p, "test", harness.TagLat, harness.Tests),
		Sizes:      p.sizes(),
		Iterations: number[int64](p, "iterations", 0, 1, maxIterations),
		Warmup:     number[int64](p, "warmup", -1, 0, maxIterations),
		Window:     number(p, "outstanding", 0, 0, harness.MaxWindow),
		Validate:   p.on("validate"),
	}
	p.refuseIf(plan.Test == harness.TagLat && plan.Window > 1,
		"a ping-pong has one message in flight; drop -O or add -t tag_bw")
	p.refuseIf(plan.Test == harness.AMLat && plan.Window > 1,
		"a ping-pong has one message in flight; drop -O or use -t ucp_am_bw")
	p.refuseIf(plan.Test.Contender() == harness.RMA && slices.Contains(plan.Sizes, 0),
		"a put or get of 0 bytes never reaches UCX; use sizes from 1")
	p.refuseIf(plan.Validate && int64(plan.Window)*int64(slices.Max(plan.Sizes)) > harness.MaxValidated,
		"--validate would need over 4 GiB of send buffers; lower -O")
	return plan
}

func (p *parser) contender(test harness.Test) harness.Contender {
	if test.Contender() == "" {
		return choice(p, "mode", harness.Reserve, harness.Modes)
	}
	p.refuseIf(p.flags.Changed("mode"), fmt.Sprintf("%s measures no pool; drop --mode, or use -t tag_lat or tag_bw", test))
	return test.Contender()
}

func (p *parser) sizes() []int {
	p.refuseIf(p.flags.Changed("size") && p.flags.Changed("sizes"), "-s and --sizes both set the size; keep one")
	sizes := []int{8, 64, 1 << 10, 8 << 10, 64 << 10, 1 << 20, 4 << 20}
	// A count suits one size only, and the CSV has no column for the size.
	if p.flags.Changed("iterations") || p.on("csv") {
		sizes = []int{8}
	}
	sizes = value(p, "size", sizes, func(s string) ([]int, error) {
		// To ucx_perftest a list is the pieces of one message.
		if strings.Contains(s, ",") && checkCommas(s) == nil || strings.Contains(s, "..") {
			return nil, fmt.Errorf("takes one size; for several write --sizes %q", s)
		}
		size, err := parseSize(s)
		return []int{size}, err
	})
	return value(p, "sizes", sizes, parseSizes)
}

func (p *parser) role() (Role, string) {
	host := strings.TrimSpace(p.flags.Arg(0))
	if p.on("server") {
		p.refuseIf(host != "", fmt.Sprintf("--server takes no host; to listen there write --bind %q", host))
		bind := value(p, "bind", "127.0.0.1", func(s string) (string, error) { return strings.TrimSpace(s), nil })
		return Server, p.address(bind, 0)
	}
	p.refuseIf(p.flags.Changed("bind"), "--bind is for the server; add --server")
	p.refuseIf(p.on("allow-rma"), "--allow-rma is for the server; drop it here, where -t is enough")
	if host != "" {
		return Client, p.address(host, 1)
	}
	p.refuseIf(p.flags.Changed("port"), "a self-contained run opens no port; drop -p, or add --server or a host")
	if p.on(harness.SecondFlag) {
		return Second, ""
	}
	return SelfContained, ""
}

// address joins a host, which may bring its own port, with -p.
func (p *parser) address(host string, lowestPort int) string {
	port := number(p, "port", defaultPort, lowestPort, 65535)
	if strings.Contains(host, "/") {
		network, addr, err := link.ParseAddress(host)
		p.refuseIf(err != nil || network != "tcp", fmt.Sprintf("%q is no TCP address; use host, host:port or tcp://host:port", host))
		host = addr
	}
	if h, text, err := net.SplitHostPort(host); err == nil {
		p.refuseIf(p.flags.Changed("port"), fmt.Sprintf("%q and -p both set the port; keep one", host))
		port, err = parseNumber(text, lowestPort, 65535)
		p.refuseIf(err != nil, fmt.Sprintf("the port in %q: %v", host, err))
		host = h
	}
	// An empty host would mean every interface, say from an unset variable.
	p.refuseIf(host == "", "the address is empty; name one, like 127.0.0.1")
	return net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port))
}

func (p *parser) clientFlags() (names []string) {
	p.flags.Visit(func(f *pflag.Flag) {
		if !slices.Contains([]string{"server", "bind", "port", "cpus", "allow-rma"}, f.Name) {
			names = append(names, spelling(f))
		}
	})
	return names
}
