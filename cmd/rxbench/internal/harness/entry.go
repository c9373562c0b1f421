package harness

import (
	"fmt"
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
	Region   Contender = "region" // link's Read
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
	Read   Source = "read"   // the receiver fetches from a region
)

// Variant sets a contender apart from its plain form.
type Variant struct {
	Source  Source `json:"source,omitempty"`
	Senders int    `json:"senders,omitempty"`
	// OverTCP puts a socket on TCP, whatever the transport of its Work.
	OverTCP bool `json:"over_tcp,omitempty"`
	// TLS covers the socket of link, a region or bufio.
	TLS bool `json:"tls,omitempty"`
	// The rest set no contender apart, but stored reports of format 1 may have them.
	Cancellable bool  `json:"cancellable,omitempty"`
	FastTCP     bool  `json:"fast_tcp,omitempty"`
	Depth       int   `json:"depth,omitempty"`
	Backlog     int64 `json:"backlog,omitempty"`
}

// Peers is the number of processes besides the leader.
func (v Variant) Peers() int { return max(v.Senders, 1) }

// Work is what contenders must have in common to be compared.
type Work struct {
	Test      Test      `json:"test"`
	Transport Transport `json:"transport"` // for net.Conn, SHM is a Unix socket
	Size      int       `json:"size_bytes"`
	Placement string    `json:"placement,omitempty"` // only in stored reports of format 1
	Dist      Dist      `json:"dist,omitempty"`
	Seed      int64     `json:"seed,omitempty"`
	// Gap is the pause before each round trip, for link, net.Conn and bufio.
	Gap time.Duration `json:"gap_ns,omitempty"`
}

// Kind names the work but for its size.
func (w Work) Kind() string {
	kind := strings.TrimSpace(fmt.Sprintf("%s %s %s", w.Test, w.Transport, w.Dist))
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
	add(e.Senders > 0, fmt.Sprint("senders", e.Senders))
	add(e.OverTCP, "tcp")
	add(e.TLS, "tls")
	return label
}

// SizeText uses the largest unit that is exact, since rounding would give
// 4096 and 4097 the same label.
func SizeText(size int) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for size > 0 && size%1024 == 0 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprint(size, " ", units[0])
}

// SizeWord is SizeText as one word.
func SizeWord(size int) string { return strings.ReplaceAll(SizeText(size), " ", "") }
