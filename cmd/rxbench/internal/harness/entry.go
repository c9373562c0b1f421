package harness

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Contender is who carries the messages.
type Contender string

// The contenders. The first four are ucxrx, by its pool.
const (
	Reserve  Contender = "reserve"
	Grow     Contender = "grow"
	Probe    Contender = "probe"
	Fixed    Contender = "fixed"  // Grow, with buffers that fit from the start
	Active   Contender = "active" // ucp's active messages
	RMA      Contender = "rma"    // ucp's puts and gets
	Link     Contender = "link"
	Region   Contender = "region" // link's
	Posted   Contender = "posted" // a Buffer, sent to a plain receive
	CLoop    Contender = "c"
	BareCgo  Contender = "cgo"
	Perftest Contender = "ucx_perftest"
	NetConn  Contender = "net.Conn"
	Bufio    Contender = "bufio" // net.Conn, with headers and buffers
)

// Modes are the contenders that stand for the modes of package rxpool.
var Modes = []Contender{Reserve, Grow, Probe}

// Source is how a contender sends. Zero leaves the choice to it.
type Source string

// The sources.
const (
	Buffer Source = "buffer" // StartSend
	Bytes  Source = "bytes"  // Send
	Batch  Source = "batch"  // SendBatch and RecvBatch
	Parts  Source = "parts"  // SendParts, of HeaderSize bytes and the rest
	Read   Source = "read"   // the receiver fetches from a region
	Write  Source = "write"  // the sender writes to one
)

// HeaderSize is that of the first of Parts.
const HeaderSize = 32

// Variant sets a contender apart from its plain form.
type Variant struct {
	Source      Source `json:"source,omitempty"`
	Cancellable bool   `json:"cancellable,omitempty"`
	FastTCP     bool   `json:"fast_tcp,omitempty"`
	Depth       int    `json:"depth,omitempty"`
	Senders     int    `json:"senders,omitempty"`
	// Callers is how many goroutines share the round trips of link or bufio.
	Callers int `json:"callers,omitempty"`
	// Deadline gives link's calls one, and Handle has them answered by a handler.
	Deadline bool `json:"deadline,omitempty"`
	Handle   bool `json:"handle,omitempty"`
	// OverTCP puts net.Conn on TCP, whatever the transport of its Work.
	OverTCP bool `json:"over_tcp,omitempty"`
	// TLS covers the socket of link, a region or bufio.
	TLS bool `json:"tls,omitempty"`
	// Backlog is how many messages pile up before the receiver takes any.
	Backlog int64 `json:"backlog,omitempty"`
	// Blocks is how many scattered extents a region's transfer has.
	Blocks int `json:"blocks,omitempty"`
	// Idle leaves a region's node to serve with no goroutine in Recv.
	Idle bool `json:"idle,omitempty"`
}

// Peers is the number of processes besides the leader.
func (v Variant) Peers() int { return max(v.Senders, 1) }

// Placement is how the processes get CPU time. Zero is a core for each.
type Placement string

// The cramped placements.
const (
	OneProc Placement = "gomaxprocs1"
	OneCore Placement = "onecore"
)

// Work is what contenders must have in common to be compared.
type Work struct {
	Test      Test      `json:"test"`
	Transport Transport `json:"transport"` // for net.Conn, SHM is a Unix socket
	Size      int       `json:"size_bytes"`
	Placement Placement `json:"placement,omitempty"`
	Dist      Dist      `json:"dist,omitempty"`
	Seed      int64     `json:"seed,omitempty"`
	// Gap is the pause before each round trip, for link, net.Conn and bufio.
	Gap time.Duration `json:"gap_ns,omitempty"`
}

// Kind names the work but for its size.
func (w Work) Kind() string {
	kind := strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s", w.Test, w.Transport, w.Placement, w.Dist)), " ")
	if w.Gap > 0 {
		kind += " gap" + w.Gap.String()
	}
	return kind
}

func (w Work) String() string { return w.Kind() + " " + SizeWord(w.Size) }

// Entry is one contender at one piece of work.
type Entry struct {
	Work
	Contender Contender `json:"contender"`
	Variant
}

// Label tells e from the other entries that do the same work.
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
	add(e.Callers > 0, fmt.Sprint("callers", e.Callers))
	add(e.Handle, "handle")
	add(e.Deadline, "deadline")
	add(e.OverTCP, "tcp")
	add(e.TLS, "tls")
	add(e.Backlog > 0, fmt.Sprint("backlog", e.Backlog))
	add(e.Blocks > 0, fmt.Sprint("blocks", e.Blocks))
	add(e.Idle, "idle")
	return label
}

// AppendSize uses the largest unit that is exact, since rounding would give
// 4096 and 4097 the same label.
func AppendSize(b []byte, size int) []byte {
	units := [...]string{" B", " KiB", " MiB", " GiB"}
	unit := 0
	for size > 0 && size%1024 == 0 && unit < len(units)-1 {
		size /= 1024
		unit++
	}
	return append(strconv.AppendInt(b, int64(size), 10), units[unit]...)
}

// SizeWord writes a size exactly, and as one word.
func SizeWord(size int) string { return strings.ReplaceAll(string(AppendSize(nil, size)), " ", "") }
