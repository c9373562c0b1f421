package compare

import (
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contest"
)

// Row is a named group of checks.
type Row struct {
	Name   string
	Checks []Check
	// Also are measured for their figures alone.
	Also []contest.Entry
}

var (
	largeSizes = []int{64 << 10, 1 << 20, 4 << 20}
	allSizes   = append([]int{8, 1 << 10, 8 << 10}, largeSizes...)
	transports = []contest.Transport{contest.SHM, contest.TCP}
)

func latency(t contest.Transport, size int) contest.Work {
	return contest.Work{Test: contest.PingPong, Transport: t, Size: size}
}

func stream(size int) contest.Work {
	return contest.Work{Test: contest.Stream, Transport: contest.SHM, Size: size}
}

func by(w contest.Work, c contest.Contender) contest.Entry {
	return contest.Entry{Work: w, Contender: c}
}

// ucxrx sends as a program would: small messages with Send, others from a Buffer.
func ucxrx(w contest.Work, pool contest.Contender) contest.Entry {
	e := contest.Entry{Work: w, Contender: pool, Source: contest.Buffer}
	if w.Size <= 1<<10 {
		e.Source = contest.Bytes
	}
	return e
}

func from(w contest.Work, s contest.Source) contest.Entry {
	return contest.Entry{Work: w, Contender: contest.Reserve, Source: s}
}

func timeOf(e, base contest.Entry, most float64) Check {
	return Check{Metric: TimeRatio, Entry: e, Base: base, Target: Target{AtMost, most}}
}

// Targets are the rows of the project's speed targets, for a version of UCX.
func Targets(ucx string) []Row {
	shm, tcp, rate := latency(contest.SHM, 8), latency(contest.TCP, 8), stream(8)
	rateOf := func(s contest.Source, least float64) []Check {
		return []Check{
			{Metric: RateRatio, Entry: from(rate, s), Base: by(rate, contest.Perftest), Target: Target{AtLeast, least}},
			{Metric: RateRatio, Entry: from(rate, s), Base: by(rate, contest.CLoop)},
		}
	}
	return []Row{
		{Name: "latency-shm", Checks: []Check{
			timeOf(from(shm, contest.Bytes), by(shm, contest.CLoop), 1.3),
			{Metric: TimeRatio, Entry: from(shm, contest.Buffer), Base: by(shm, contest.CLoop)},
			{Metric: TimeRatio, Entry: from(shm, contest.Bytes), Base: by(shm, contest.Perftest)},
		}},
		{Name: "latency-tcp", Checks: []Check{
			timeOf(from(tcp, contest.Bytes), by(tcp, contest.CLoop), 1.15),
			{Metric: TimeRatio, Entry: from(tcp, contest.Bytes), Base: by(tcp, contest.NetConn), Target: Target{Below, 1}},
		}},
		{Name: "rate-send", Checks: rateOf(contest.Bytes, 0.45)},
		{Name: "rate-batch", Checks: rateOf(contest.Batch, 0.9)},
		large("large-buffer", transports, func(w contest.Work) Check {
			return timeOf(from(w, contest.Buffer), by(w, contest.CLoop), 1.05)
		}),
		large("large-perftest", transports[:1], func(w contest.Work) Check {
			return timeOf(from(w, contest.Buffer), by(w, contest.Perftest), perftestLimit(ucx))
		}),
		large("large-bytes", transports, func(w contest.Work) Check {
			return timeOf(from(w, contest.Bytes), from(w, contest.Buffer), 1.25)
		}),
		reserve(),
		allocations("allocs",
			from(shm, contest.Bytes), from(rate, contest.Batch),
			from(latency(contest.SHM, 64<<10), contest.Buffer), from(latency(contest.SHM, 64<<10), contest.Bytes)),
		cramped("gomaxprocs", contest.OneProc),
		cramped("one-core", contest.OneCore),
		tenfold("depth", 32, func(e *contest.Entry, n int) { e.Depth = n }),
		tenfold("senders", 1, func(e *contest.Entry, n int) { e.Senders = n }),
		tenfold("backlog", 1000, func(e *contest.Entry, n int) { e.Backlog = n }),
		fastTCP(),
		linkCall(),
		{Name: "link-stream", Checks: []Check{
			{Metric: RateRatio, Entry: by(rate, contest.Link), Base: by(rate, contest.Perftest), Target: Target{AtLeast, 1}},
			{Metric: RateRatio, Entry: by(rate, contest.Link), Base: by(rate, contest.CLoop)},
		}},
		allocations("link-allocs", by(shm, contest.Link), by(rate, contest.Link)),
		sweep(),
	}
}

// perftestLimit is lower where UCX's stock settings leave more room.
func perftestLimit(ucx string) float64 {
	var major, minor int
	if _, err := fmt.Sscanf(ucx, "%d.%d", &major, &minor); err == nil && (major > 1 || minor >= 22) {
		return 0.6
	}
	return 1
}

func large(name string, over []contest.Transport, check func(contest.Work) Check) Row {
	row := Row{Name: name}
	for _, t := range over {
		for _, size := range largeSizes {
			row.Checks = append(row.Checks, check(latency(t, size)))
		}
	}
	return row
}

func reserve() Row {
	row := Row{Name: "reserve"}
	for _, size := range allSizes {
		w := latency(contest.SHM, size)
		row.Checks = append(row.Checks, timeOf(ucxrx(w, contest.Reserve), ucxrx(w, contest.Fixed), 1.05))
	}
	return row
}

func allocations(name string, entries ...contest.Entry) Row {
	row := Row{Name: name}
	for _, e := range entries {
		for _, e.Cancellable = range []bool{false, true} {
			// The count includes the runtime's own few, so none is not exactly 0.
			row.Checks = append(row.Checks, Check{Metric: Allocations, Entry: e, Target: Target{Below, 0.01}})
		}
	}
	return row
}

func cramped(name string, p contest.Placement) Row {
	row := Row{Name: name}
	for _, t := range transports {
		w := latency(t, 8)
		w.Placement = p
		row.Checks = append(row.Checks, timeOf(from(w, contest.Bytes), by(w, contest.NetConn), 2))
	}
	return row
}

func tenfold(name string, n int, set func(*contest.Entry, int)) Row {
	base := from(stream(8), contest.Bytes)
	scaled := base
	set(&base, n)
	set(&scaled, 10*n)
	return Row{Name: name, Checks: []Check{timeOf(scaled, base, 1.5)}}
}

func fastTCP() Row {
	row := Row{Name: "fast-tcp"}
	for _, size := range largeSizes[:2] {
		base := from(latency(contest.TCP, size), contest.Buffer)
		fast := base
		fast.FastTCP = true
		row.Checks = append(row.Checks, Check{Metric: TimeRatio, Entry: fast, Base: base})
	}
	return row
}

func linkCall() Row {
	small := latency(contest.SHM, 8)
	row := Row{Name: "link-call", Checks: []Check{
		timeOf(by(small, contest.Link), from(small, contest.Bytes), 1.5),
		timeOf(by(small, contest.Link), by(small, contest.NetConn), 0.2),
	}}
	for _, w := range []contest.Work{latency(contest.SHM, 1<<20), latency(contest.TCP, 8), latency(contest.TCP, 1<<20)} {
		row.Checks = append(row.Checks,
			Check{Metric: TimeRatio, Entry: by(w, contest.Link), Base: from(w, contest.Bytes)},
			Check{Metric: TimeRatio, Entry: by(w, contest.Link), Base: by(w, contest.NetConn)})
	}
	return row
}

// sweep gives the plots their lines.
func sweep() Row {
	row := Row{Name: "sweep"}
	for _, size := range allSizes {
		for _, w := range []contest.Work{latency(contest.SHM, size), stream(size), latency(contest.TCP, size)} {
			row.Also = append(row.Also, ucxrx(w, contest.Reserve), by(w, contest.CLoop), by(w, contest.NetConn))
			if w.Transport == contest.SHM {
				row.Also = append(row.Also, ucxrx(w, contest.Fixed), ucxrx(w, contest.Probe))
			}
		}
	}
	return row
}

// Workload is the row that streams w from the given number of processes into
// each mode of pool, once for each distribution.
func Workload(w contest.Work, dists []contest.Dist, clients int) Row {
	row := Row{Name: "workload"}
	w.Test = contest.Stream
	for _, w.Dist = range dists {
		for _, mode := range []contest.Contender{contest.Reserve, contest.Grow, contest.Probe} {
			row.Also = append(row.Also, contest.Entry{Work: w, Contender: mode, Source: contest.Buffer, Senders: clients})
		}
	}
	return row
}

// Usual reports whether e is its contender's plain form, the one to plot.
func Usual(e contest.Entry) bool {
	return e.Placement == "" && e.Dist == "" && (e == by(e.Work, e.Contender) || e == ucxrx(e.Work, e.Contender))
}
