package harness

import (
	"encoding/binary"
	"fmt"
)

// patternStep is odd, so that no word repeats within a message.
const patternStep = 0x9e3779b97f4a7c15

// Pattern is the content of one message. It depends on the message and on the
// offset, so that stale, shifted and misdelivered bytes all show.
type Pattern uint64

// NewPattern returns the content of message seq in a stream.
func NewPattern(stream uint64, seq int64) Pattern {
	x := stream*patternStep + uint64(seq) + 1
	for range 2 {
		x *= 0xd6e8feb86659fd93
		x ^= x >> 32
	}
	return Pattern(x)
}

// Fill writes the pattern over p.
func (pat Pattern) Fill(p []byte) {
	word := uint64(pat)
	for ; len(p) >= 8; p = p[8:] {
		binary.LittleEndian.PutUint64(p, word)
		word += patternStep
	}
	for i := range p {
		p[i] = byte(word >> (8 * i))
	}
}

// Check names the first byte of p that Fill would not have written.
func (pat Pattern) Check(p []byte) error {
	word, rest := uint64(pat), p
	for len(rest) >= 8 && binary.LittleEndian.Uint64(rest) == word {
		rest = rest[8:]
		word += patternStep
	}
	for i, got := range rest[:min(len(rest), 8)] {
		if want := byte(word >> (8 * i)); got != want {
			return fmt.Errorf("byte %d of %d is %#02x, not %#02x", len(p)-len(rest)+i, len(p), got, want)
		}
	}
	return nil
}

// TouchPages writes filler over p. Unwritten pages all map to the kernel's one page
// of zeros, which would stay in the cache and flatter large sizes. It copies, since
// a sanitizer checks each of Fill's words, which takes seconds for 64 MiB.
func TouchPages(p []byte) {
	done := min(len(p), 4096)
	NewPattern(0, 0).Fill(p[:done])
	for done < len(p) {
		done += copy(p[done:], p[:done])
	}
}
