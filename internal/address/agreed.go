package address

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// agreedSettings must be equal at both ends. UCX does not compare them, and
// hangs or crashes when they differ. Their order is part of the address format.
var agreedSettings = [...]struct{ transport, name, field string }{
	{"tcp", "TCP_TX_SEG_SIZE", "TX_SEG_SIZE"},
	{"tcp", "TCP_RX_SEG_SIZE", "RX_SEG_SIZE"},
	{"sysv", "MM_SEG_SIZE", "MM_SEG_SIZE"},
	{"sysv", "MM_FIFO_SIZE", "MM_FIFO_SIZE"},
	{"sysv", "MM_FIFO_ELEM_SIZE", "MM_FIFO_ELEM_SIZE"},
	{"posix", "POSIX_SEG_SIZE", "MM_SEG_SIZE"},
	{"posix", "POSIX_FIFO_SIZE", "MM_FIFO_SIZE"},
	{"posix", "POSIX_FIFO_ELEM_SIZE", "MM_FIFO_ELEM_SIZE"},
}

// Agreed holds the values of agreedSettings; 0 where the transport is missing.
type Agreed [len(agreedSettings)]uint32

// FIFOSize is the number of entries in a worker's shared-memory FIFO.
func (a Agreed) FIFOSize() int { return int(a[3]) }

// SegmentSize is that of the buffer which each of those entries has.
func (a Agreed) SegmentSize() int { return int(a[2]) }

// InlineSize is that of the largest tagged message that fits in the entry itself.
func (a Agreed) InlineSize() int {
	const headers = 28 + 8 // the entry's, and the tag
	return int(a[4]) - headers
}

func (a Agreed) tcp() []uint32 { return a[:2] }

func (a Agreed) check(ours Agreed) error {
	for i, theirs := range a {
		if theirs != ours[i] && theirs != 0 && ours[i] != 0 {
			return fmt.Errorf("ucp: %s is %d at the peer and %d here: segment and FIFO sizes must be equal at both ends",
				agreedSettings[i].name, theirs, ours[i])
		}
	}
	return nil
}

// ReadAgreed gives the values that a context with these settings has.
func ReadAgreed(settings ucx.Settings) (a Agreed) {
	for i, setting := range agreedSettings {
		text := settings.SeenBy(setting.transport, setting.field)
		digits := strings.TrimRight(text, "KMG") // UCX prints 8192 as 8K
		n, _ := strconv.ParseUint(digits, 10, 32)
		if unit := text[len(digits):]; unit != "" {
			n <<= 10 * (strings.Index("KMG", unit) + 1)
		}
		a[i] = uint32(n)
	}
	return a
}
