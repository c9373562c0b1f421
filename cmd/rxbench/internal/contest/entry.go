// Package contest times one contender at a time in a crew of pinned processes.
// A contender exists only during its own pass, so none can disturb another.
package contest

import (
	"fmt"
	"strings"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/report"
)

// Test is a pattern of traffic.
type Test string

// The tests.
const (
	PingPong Test = "latency" // the hub sends, and its one peer answers in kind
	Stream   Test = "stream"  // every peer sends to the hub
)

// Transport is what carries the messages.
type Transport string

// The transports. For net.Conn, SHM stands for a Unix socket.
const (
	SHM Transport = "shm"
	TCP Transport = "tcp"
)

// Placement is how the processes get CPU time. Zero is a core for each.
type Placement string

// The cramped placements.
const (
	OneProc Placement = "gomaxprocs1"
	OneCore Placement = "onecore"
)

// Contender is who does the work.
type Contender string

// The contenders. The first four are ucxrx, by its pool.
const (
	Reserve  Contender = "reserve"
	Grow     Contender = "grow"
	Fixed    Contender = "fixed" // Grow, with buffers that fit from the start
	Probe    Contender = "probe"
	Link     Contender = "link"
	CLoop    Contender = "c"
	Perftest Contender = "ucx_perftest"
	NetConn  Contender = "net.Conn"
)

// Source is how ucxrx sends.
type Source string

// The sources.
const (
	Buffer Source = "buffer" // StartSend
	Bytes  Source = "bytes"  // Send
	Batch  Source = "batch"  // SendBatch, and RecvBatch at the hub
)

// Work is what the entries of one heat have in common.
type Work struct {
	Test      Test      `json:"test"`
	Transport Transport `json:"transport"`
	Size      int       `json:"size_bytes"`
	Placement Placement `json:"placement,omitempty"`
	Dist      Dist      `json:"dist,omitempty"`
	Seed      int64     `json:"seed,omitempty"`
}

// Entry is one contender at one piece of work.
type Entry struct {
	Work
	Contender   Contender `json:"contender"`
	Source      Source    `json:"source,omitempty"`
	Cancellable bool      `json:"cancellable,omitempty"`
	FastTCP     bool      `json:"fast_tcp,omitempty"`
	Depth       int       `json:"depth,omitempty"`
	Senders     int       `json:"senders,omitempty"`
	// Backlog is how many messages pile up before the hub takes any.
	Backlog int `json:"backlog,omitempty"`
}

// Peers is the number of processes besides the hub.
func (e Entry) Peers() int { return max(e.Senders, 1) }

// Label tells e from the other entries of its heat.
func (e Entry) Label() string {
	label := string(e.Contender)
	add := func(has bool, text string) {
		if has {
			label += "," + text
		}
	}
	add(e.Source != "", string(e.Source))
	add(e.Cancellable, "cancellable")
	add(e.FastTCP, "fasttcp")
	add(e.Depth > 0, fmt.Sprint("depth", e.Depth))
	add(e.Senders > 0, fmt.Sprint("senders", e.Senders))
	add(e.Backlog > 0, fmt.Sprint("backlog", e.Backlog))
	return label
}

// Kind names the work but for its size.
func (w Work) Kind() string {
	return strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s", w.Test, w.Transport, w.Placement, w.Dist)), " ")
}

func (w Work) String() string { return w.Kind() + " " + FormatSize(w.Size) }

// FormatSize writes a size exactly, and as one word.
func FormatSize(size int) string {
	return strings.ReplaceAll(string(report.AppendSize(nil, size)), " ", "")
}
