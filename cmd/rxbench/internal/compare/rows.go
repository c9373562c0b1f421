package compare

import (
	"slices"
	"time"

	h "github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
)

// table has rows. Those that share a name are chosen together.
type table []Check

// add sets one contender against another at each piece of work.
func (t *table) add(row string, works []h.Work, of, against h.Entry, m Metric, target Target) {
	for _, w := range works {
		of.Work, against.Work = w, w
		*t = append(*t, Check{Row: row, Metric: m, Entry: of, Base: against, Target: target})
	}
}

// The contenders of the rows.
var (
	send     = h.Entry{Contender: h.Reserve, Variant: h.Variant{Source: h.Bytes}}
	buffer   = h.Entry{Contender: h.Reserve, Variant: h.Variant{Source: h.Buffer}}
	batch    = h.Entry{Contender: h.Reserve, Variant: h.Variant{Source: h.Batch}}
	link     = h.Entry{Contender: h.Link}
	read     = h.Entry{Contender: h.Region, Variant: h.Variant{Source: h.Read}}
	cLoop    = h.Entry{Contender: h.CLoop}
	cgo      = h.Entry{Contender: h.BareCgo}
	perftest = h.Entry{Contender: h.Perftest}
	netConn  = h.Entry{Contender: h.NetConn}
	tcpConn  = h.Entry{Contender: h.NetConn, Variant: h.Variant{OverTCP: true}}
	bufio    = h.Entry{Contender: h.Bufio}
)

// Targets are the comparisons that a user would choose by. Those that only set one of the
// library's paths against another are Go benchmarks, beside their packages.
func Targets() []Check {
	var (
		shm, tcp             = h.Work{Test: h.Latency, Transport: h.SHM}, h.Work{Test: h.Latency, Transport: h.TCP}
		shmStream, tcpStream = h.Work{Test: h.Stream, Transport: h.SHM}, h.Work{Test: h.Stream, Transport: h.TCP}
		shm8, tcp8, rate     = sized(shm, 8), sized(tcp, 8), sized(shmStream, 8)
		largeSHM, largeTCP   = sized(shm, 64<<10, 1<<20, 4<<20), sized(tcp, 1<<20)
		call, streams, bulk  = sized(tcp, 64), sized(tcpStream, 64, 1<<20), sized(tcpStream, 16<<20)
		t                    table
		none                 Target
	)
	t.add("latency-shm", shm8, send, cLoop, TimeRatio, Target{AtMost, 1.4})
	t.add("latency-shm", shm8, send, perftest, TimeRatio, none)
	t.add("bare-cgo", shm8, send, cgo, TimeRatio, Target{AtMost, 1.2})
	t.add("latency-tcp", tcp8, send, cLoop, TimeRatio, Target{AtMost, 1.15})
	t.add("latency-tcp", tcp8, send, netConn, TimeRatio, Target{Below, 1})
	t.add("rate-send", rate, send, perftest, RateRatio, Target{AtLeast, 0.6})
	t.add("rate-batch", rate, batch, perftest, RateRatio, Target{AtLeast, 0.9})
	t.add("large-buffer", append(largeSHM, largeTCP...), buffer, cLoop, TimeRatio, Target{AtMost, 1.05})
	t.add("large-perftest", largeSHM, buffer, perftest, TimeRatio, none) // it neither writes nor reads its messages
	t.add("large-socket", append(sized(shm, 1<<20), largeTCP...), buffer, netConn, TimeRatio, none)
	t.add("link-call", shm8, link, netConn, TimeRatio, Target{AtMost, 0.2})
	t.add("link-paced", paced(shm8[0], time.Millisecond, 10*time.Millisecond), link, tcpConn, ServerCPURatio, Target{AtMost, 1.3})
	t.add("link-stream", sized(shmStream, 8, 1<<20), link, bufio, TimeRatio, none)
	t.add("socket-call", call, link, bufio, TimeRatio, Target{AtMost, 0.4})
	t.add("socket-paced", paced(call[0], time.Millisecond), link, bufio, ServerCPURatio, Target{AtMost, 1.1})
	t.add("socket-stream", streams, link, bufio, TimeRatio, Target{AtMost, 1.4})
	t.add("socket-read", bulk, read, bufio, TimeRatio, Target{AtMost, 1.1})
	t.add("tls-call", call, secure(link), secure(bufio), TimeRatio, Target{AtMost, 0.4})
	t.add("tls-paced", paced(call[0], time.Millisecond), secure(link), secure(bufio), ServerCPURatio, Target{AtMost, 1.1})
	t.add("tls-stream", streams, secure(link), secure(bufio), TimeRatio, Target{AtMost, 1.4})
	t.add("tls-read", bulk, secure(read), secure(bufio), TimeRatio, Target{AtMost, 1.1})
	// The sweep gives the plots their lines.
	for _, kind := range []h.Work{shm, shmStream, tcp} {
		for _, w := range sized(kind, 8, 1<<10, 8<<10, 64<<10, 1<<20, 4<<20) {
			for _, e := range curves(w) {
				t = append(t, Check{Row: "sweep", Entry: e})
			}
		}
	}
	return t
}

// Workload streams w from the given number of processes into each mode of
// pool, once for each distribution.
func Workload(w h.Work, dists []h.Dist, clients int) (checks []Check) {
	w.Test = h.Stream
	for _, w.Dist = range dists {
		for _, mode := range h.Modes {
			e := h.Entry{Work: w, Contender: mode, Variant: h.Variant{Source: h.Buffer, Senders: clients}}
			checks = append(checks, Check{Row: "workload", Entry: e})
		}
	}
	return checks
}

// curves are the sweep's contenders at w. A pool sends as a program would: small messages with Send, others from a Buffer.
func curves(w h.Work) []h.Entry {
	way := buffer.Variant
	if w.Size <= 1<<10 {
		way = send.Variant
	}
	list := []h.Entry{{Work: w, Contender: h.Reserve, Variant: way}, {Work: w, Contender: h.CLoop}, {Work: w, Contender: h.NetConn}}
	if w.Transport == h.SHM {
		list = append(list, h.Entry{Work: w, Contender: h.Fixed, Variant: way}, h.Entry{Work: w, Contender: h.Probe, Variant: way})
	}
	return list
}

// Usual reports whether e is a point to plot.
func Usual(e h.Entry) bool { return e.Dist == "" && e.Gap == 0 && slices.Contains(curves(e.Work), e) }

func sized(w h.Work, sizes ...int) (list []h.Work) {
	for _, w.Size = range sizes {
		list = append(list, w)
	}
	return list
}

func paced(w h.Work, gaps ...time.Duration) (list []h.Work) {
	for _, w.Gap = range gaps {
		list = append(list, w)
	}
	return list
}

func secure(e h.Entry) h.Entry {
	e.TLS = true
	return e
}
