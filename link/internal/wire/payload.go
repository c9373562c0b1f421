package wire

import (
	"encoding/binary"
	"strings"
	"time"
)

// Timeout is the nanoseconds that a call has left, so two hosts need not agree on the
// time of day. A call without a deadline has 0.
type Timeout uint64

// longestTimeout is 73 years, which can be added to any time.
const longestTimeout = 1 << 61

// TimeoutOf takes a deadline, or zero for none.
func TimeoutOf(deadline time.Time) Timeout {
	if deadline.IsZero() {
		return 0
	}
	return Timeout(max(time.Until(deadline), 1))
}

// Duration is safe to add to a time, whatever the peer has sent.
func (t Timeout) Duration() time.Duration { return time.Duration(min(t, longestTimeout)) }

const (
	codeSize = 4
	// MaxText bounds the text of a failure or a refusal.
	MaxText = 1 << 10
)

// NewFailure gives the payload of a Failure or TooLarge frame.
func NewFailure(code uint32, text string) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, code), CutText(text, MaxText)...)
}

// ParseFailure takes the payload of a frame that Next has passed.
func ParseFailure(payload []byte) (code uint32, text string) {
	return binary.LittleEndian.Uint32(payload), CutText(string(payload[codeSize:]), MaxText)
}

// CutText gives valid UTF-8, no longer than text or most.
func CutText(text string, most int) string {
	return strings.ToValidUTF8(text[:min(len(text), most)], "?")
}

// ParseOffer takes the payload of an Offer frame. It reports whether the offer is of a
// kind that carries the program's bytes, and of at most maxSize.
func ParseOffer(payload []byte, maxSize int) (h Header, size int, ok bool) {
	h = Header(Word(payload, 0))
	ok = h == h.Kind().With(h.Value()) && h.Kind().IsProgramData() && Word(payload, 1) <= uint64(maxSize)
	return h, int(Word(payload, 1)), ok
}

// Denial is why an offer is declined.
type Denial uint64

// All but the first name what the receiver has run out of.
const (
	Unwanted Denial = iota // a reply whose call has ended
	NoMemory
	NoMappings
	NoAddressSpace
)
