package compare

import (
	"fmt"
	"slices"
	"time"

	h "github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// Row sets one contender against another at each piece of work. Rows that
// share a name are chosen together.
type Row struct {
	Name        string
	Works       []h.Work
	Of, Against h.Entry // without their Work
	Metric      Metric  // none: both are measured for their figures alone
	Target      Target
}

// The contenders of the rows.
var (
	send     = h.Entry{Contender: h.Reserve, Variant: h.Variant{Source: h.Bytes}}
	buffer   = h.Entry{Contender: h.Reserve, Variant: h.Variant{Source: h.Buffer}}
	batch    = h.Entry{Contender: h.Reserve, Variant: h.Variant{Source: h.Batch}}
	link     = h.Entry{Contender: h.Link}
	timed    = with(link, h.Variant{Deadline: true})
	handled  = with(link, h.Variant{Deadline: true, Handle: true})
	parts    = h.Entry{Contender: h.Reserve, Variant: h.Variant{Source: h.Parts}}
	read     = h.Entry{Contender: h.Region, Variant: h.Variant{Source: h.Read}}
	write    = h.Entry{Contender: h.Region, Variant: h.Variant{Source: h.Write}}
	posted   = h.Entry{Contender: h.Posted}
	active   = h.Entry{Contender: h.Active, Variant: h.Variant{Source: h.Bytes}}
	rma      = h.Entry{Contender: h.RMA}
	cLoop    = h.Entry{Contender: h.CLoop}
	cgo      = h.Entry{Contender: h.BareCgo}
	perftest = h.Entry{Contender: h.Perftest}
	netConn  = h.Entry{Contender: h.NetConn}
	tcpConn  = with(netConn, h.Variant{OverTCP: true})
	nobody   h.Entry
)

var (
	none Target
	// The count includes the runtime's own few, so no allocations are not exactly 0.
	noAllocs = Target{Below, 0.01}
)

// Targets are the rows of the project's speed targets, for a version of UCX.
func Targets(ucx string) []Row {
	var (
		small, large = []int{8, 1 << 10}, []int{64 << 10, 1 << 20, 4 << 20}
		buffered     = append([]int{8 << 10}, large...)
		shm, tcp     = h.Work{Test: h.Latency, Transport: h.SHM}, h.Work{Test: h.Latency, Transport: h.TCP}
		stream       = h.Work{Test: h.Stream, Transport: h.SHM}

		shm8, tcp8, rate = works(shm, 8), works(tcp, 8), works(stream, 8)
		largeBoth        = both(h.Latency, large...)
		linkOthers       = append(works(shm, 1<<20), works(tcp, 8, 1<<20)...)
		sparse           = paced(shm8[0], time.Millisecond, 10*time.Millisecond)
	)
	rows := []Row{
		{"latency-shm", shm8, send, cLoop, TimeRatio, Target{AtMost, 1.4}},
		{"latency-shm", shm8, buffer, cLoop, TimeRatio, none},
		{"latency-shm", shm8, send, perftest, TimeRatio, none},
		{"latency-tcp", tcp8, send, cLoop, TimeRatio, Target{AtMost, 1.15}},
		{"latency-tcp", tcp8, send, netConn, TimeRatio, Target{Below, 1}},
		{"rate-send", rate, send, perftest, RateRatio, Target{AtLeast, 0.6}},
		{"rate-send", rate, send, cLoop, RateRatio, none},
		{"rate-batch", rate, batch, perftest, RateRatio, Target{AtLeast, 0.9}},
		{"rate-batch", rate, batch, cLoop, RateRatio, none},
		{"bare-cgo", shm8, cgo, cLoop, TimeRatio, none},
		{"bare-cgo", shm8, send, cgo, TimeRatio, Target{AtMost, 1.12}},
		{"bare-cgo", rate, cgo, cLoop, RateRatio, none},
		{"bare-cgo", rate, as(h.BareCgo, batch), cLoop, RateRatio, none},
		{"large-buffer", largeBoth, buffer, cLoop, TimeRatio, Target{AtMost, 1.05}},
		{"large-perftest", works(shm, large...), buffer, perftest, TimeRatio, Target{AtMost, perftestLimit(ucx)}},
		{"large-bytes", largeBoth, send, buffer, TimeRatio, Target{AtMost, 1.25}},
		{"reserve", works(shm, small...), send, as(h.Fixed, send), TimeRatio, Target{AtMost, 1.05}},
		{"reserve", works(shm, buffered...), buffer, as(h.Fixed, buffer), TimeRatio, Target{AtMost, 1.05}},
		{"allocs", works(shm, 8, 64<<10), send, nobody, Allocations, noAllocs},
		{"allocs", works(shm, 8, 64<<10), with(send, h.Variant{Cancellable: true}), nobody, Allocations, noAllocs},
		{"allocs", works(shm, 64<<10), buffer, nobody, Allocations, noAllocs},
		{"allocs", works(shm, 64<<10), with(buffer, h.Variant{Cancellable: true}), nobody, Allocations, noAllocs},
		{"allocs", rate, batch, nobody, Allocations, noAllocs},
		{"allocs", rate, with(batch, h.Variant{Cancellable: true}), nobody, Allocations, noAllocs},
		{"gomaxprocs", placed(h.OneProc, shm8[0], tcp8[0]), send, netConn, TimeRatio, Target{AtMost, 2}},
		{"one-core", placed(h.OneCore, shm8[0], tcp8[0]), send, netConn, TimeRatio, Target{AtMost, 2}},
		{"depth", rate, with(send, h.Variant{Depth: 320}), with(send, h.Variant{Depth: 32}), TimeRatio, Target{AtMost, 1.5}},
		{"senders", rate, with(send, h.Variant{Senders: 10}), with(send, h.Variant{Senders: 1}), TimeRatio, Target{AtMost, 1.5}},
		{"backlog", rate, with(send, h.Variant{Backlog: 10000}), with(send, h.Variant{Backlog: 1000}), TimeRatio, Target{AtMost, 1.5}},
		{"fast-tcp", works(tcp, 64<<10, 1<<20), with(buffer, h.Variant{FastTCP: true}), buffer, TimeRatio, none},
		{"link-call", shm8, link, send, TimeRatio, Target{AtMost, 1.5}},
		{"link-call", shm8, link, netConn, TimeRatio, Target{AtMost, 0.2}},
		{"link-call", linkOthers, link, send, TimeRatio, none},
		{"link-call", linkOthers, link, netConn, TimeRatio, none},
		{"link-reply", shm8, link, send, TimeRatio, Target{AtMost, 1.5}},
		{"link-reply", shm8, timed, link, TimeRatio, none},
		{"link-reply", shm8, link, nobody, Allocations, noAllocs},
		{"link-reply", shm8, timed, nobody, Allocations, noAllocs},
		{"link-handle", append(shm8, tcp8...), handled, link, TimeRatio, Target{AtMost, 1.5}},
		{"link-handle", shm8, handled, nobody, Allocations, Target{AtMost, 1}}, // a call is two messages
		{"link-callers", shm8, with(link, h.Variant{Callers: 20000}), with(link, h.Variant{Callers: 200}), TimeRatio, Target{AtMost, 3}},
		{"link-paced", sparse, link, tcpConn, ServerCPURatio, Target{AtMost, 1.5}},
		{"link-paced", sparse, link, tcpConn, TimeRatio, none},
		{"link-stream", rate, link, perftest, RateRatio, Target{AtLeast, 1.5}},
		{"link-stream", rate, link, cLoop, RateRatio, none},
		{"link-allocs", []h.Work{shm8[0], rate[0]}, link, nobody, Allocations, noAllocs},
		{"link-allocs", []h.Work{shm8[0], rate[0]}, with(link, h.Variant{Cancellable: true}), nobody, Allocations, noAllocs},
	}
	rows = slices.Concat(rows, socketRows(false), socketRows(true), bulkRows(), activeRows(large), rmaRows(large))
	// The sweep gives the plots their lines.
	for _, kind := range []h.Work{shm, stream, tcp} {
		for _, w := range works(kind, append(small, buffered...)...) {
			pool, one := usualPool(w.Size), []h.Work{w}
			rows = append(rows, Row{Name: "sweep", Works: one, Of: pool}, Row{Name: "sweep", Works: one, Of: cLoop, Against: netConn})
			if w.Transport == h.SHM {
				rows = append(rows, Row{Name: "sweep", Works: one, Of: as(h.Fixed, pool), Against: as(h.Probe, pool)})
			}
		}
	}
	return rows
}

// socketRows set link on its socket against what a Go program would write in its place.
func socketRows(tls bool) []Row {
	var (
		one, many    = h.Variant{TLS: tls}, h.Variant{TLS: tls, Callers: 16}
		bufio        = h.Entry{Contender: h.Bufio}
		call, stream = works(h.Work{Test: h.Latency, Transport: h.TCP}, 64), h.Work{Test: h.Stream, Transport: h.TCP}
		name         = "socket"
	)
	if tls {
		name = "tls"
	}
	return []Row{
		{name + "-call", call, with(link, one), with(bufio, one), TimeRatio, Target{AtMost, 0.4}},
		{name + "-callers", call, with(link, many), with(bufio, many), TimeRatio, Target{AtMost, 0.5}},
		{name + "-paced", paced(call[0], time.Millisecond), with(link, one), with(bufio, one), ServerCPURatio, Target{AtMost, 1.1}},
		{name + "-stream", works(stream, 64, 2<<10, 16<<10, 1<<20), with(link, one), with(bufio, one), TimeRatio, Target{AtMost, 1.4}},
		{name + "-read", works(stream, 64<<20), with(read, one), with(bufio, one), TimeRatio, Target{AtMost, 1.1}},
		{name + "-allocs", slices.Concat(call, works(stream, 64, 2<<10)), with(link, one), nobody, Allocations, noAllocs},
	}
}

func bulkRows() []Row {
	const headed = h.HeaderSize + 1<<20
	var (
		one, sizes, huge = both(h.Stream, 1<<20), both(h.Stream, 1<<20, 64<<20), both(h.Stream, h.MaxSize)
		short            = both(h.Stream, 64<<10) // so that a pass has enough for the runtime's own not to count
		scattered        = with(read, h.Variant{Blocks: 256})
	)
	return []Row{
		{"send-parts", both(h.Latency, headed), parts, send, TimeRatio, Target{AtMost, 1.15}},
		{"send-parts", both(h.Stream, headed), as(h.Link, parts), link, TimeRatio, Target{AtMost, 1.15}},
		{"region", sizes, read, posted, TimeRatio, Target{AtMost, 1.25}},
		{"region", sizes, write, posted, TimeRatio, Target{AtMost, 1.25}},
		{"region-idle", sizes, with(read, h.Variant{Idle: true}), read, TimeRatio, none},
		{"region-blocks", one, scattered, read, TimeRatio, Target{AtMost, 1.5}},
		{"region-socket", works(h.Work{Test: h.Stream, Transport: h.TCP}, 64<<20), read, netConn, TimeRatio, Target{AtMost, 1}},
		{"region-allocs", short, read, nobody, Allocations, noAllocs},
		{"region-allocs", short, write, nobody, Allocations, noAllocs},
		{"region-allocs", short, scattered, nobody, Allocations, noAllocs},
		{"region-memory", huge, read, nobody, ResidentGrowth, Target{Below, 32}},
		{"region-memory", huge, write, nobody, ResidentGrowth, Target{Below, 32}},
	}
}

func activeRows(large []int) []Row {
	var (
		buffered = as(h.Active, buffer)
		shm      = h.Work{Test: h.Latency, Transport: h.SHM}
	)
	return []Row{
		{"active-latency", both(h.Latency, 8), active, send, TimeRatio, Target{AtMost, 1.5}},
		{"active-large", both(h.Latency, large...), active, send, TimeRatio, Target{AtMost, 1.3}},
		{"active-large", both(h.Latency, large...), buffered, buffer, TimeRatio, Target{AtMost, 1.3}},
		{"active-allocs", both(h.Latency, 8, 64<<10), active, nobody, Allocations, noAllocs},
		{"active-allocs", both(h.Latency, 64<<10), buffered, nobody, Allocations, noAllocs},
		{"active-allocs", works(shm, 8, 64<<10), with(active, h.Variant{Cancellable: true}), nobody, Allocations, noAllocs},
	}
}

func rmaRows(large []int) []Row {
	return []Row{
		{"rma-put", both(h.PutBW, large...), rma, cLoop, TimeRatio, Target{AtMost, 1.15}},
		{"rma-put", works(h.Work{Test: h.PutBW, Transport: h.SHM}, 1<<20), rma, perftest, TimeRatio, none},
		{"rma-get", both(h.Get, large...), rma, cLoop, TimeRatio, Target{AtMost, 1.15}},
		{"rma-get", works(h.Work{Test: h.Get, Transport: h.SHM}, 1<<20), rma, perftest, TimeRatio, none},
	}
}

// Workload streams w from the given number of processes into each mode of
// pool, once for each distribution.
func Workload(w h.Work, dists []h.Dist, clients int) (rows []Row) {
	w.Test = h.Stream
	for _, w.Dist = range dists {
		for _, mode := range h.Modes {
			rows = append(rows, Row{Name: "workload", Works: []h.Work{w}, Of: with(as(mode, buffer), h.Variant{Senders: clients})})
		}
	}
	return rows
}

// Usual reports whether e is its contender's plain form, the one to plot.
func Usual(e h.Entry) bool {
	return e.Placement == "" && e.Dist == "" && e.Gap == 0 && (e.Variant == h.Variant{} || e.Variant == usualPool(e.Size).Variant)
}

// usualPool sends as a program would: small messages with Send, others from a Buffer.
func usualPool(size int) h.Entry {
	if size <= 1<<10 {
		return send
	}
	return buffer
}

// perftestLimit is lower where UCX's stock settings leave more room.
func perftestLimit(ucx string) float64 {
	var major, minor int
	if _, err := fmt.Sscanf(ucx, "%d.%d", &major, &minor); err == nil && (major > 1 || minor >= 22) {
		return 0.6
	}
	return 1
}

func works(w h.Work, sizes ...int) (list []h.Work) {
	for _, w.Size = range sizes {
		list = append(list, w)
	}
	return list
}

// both is works over shared memory, and then TCP.
func both(test h.Test, sizes ...int) []h.Work {
	return append(works(h.Work{Test: test, Transport: h.SHM}, sizes...), works(h.Work{Test: test, Transport: h.TCP}, sizes...)...)
}

func paced(w h.Work, gaps ...time.Duration) (list []h.Work) {
	for _, w.Gap = range gaps {
		list = append(list, w)
	}
	return list
}

func placed(p h.Placement, list ...h.Work) []h.Work {
	for i := range list {
		list[i].Placement = p
	}
	return list
}

// as is another contender that sends as e does.
func as(c h.Contender, e h.Entry) h.Entry { return h.Entry{Contender: c, Variant: e.Variant} }

// with is a variant of e that keeps its Source.
func with(e h.Entry, v h.Variant) h.Entry {
	v.Source = e.Source
	return h.Entry{Contender: e.Contender, Variant: v}
}
