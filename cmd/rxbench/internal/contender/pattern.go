package contender

// #cgo CFLAGS: -O3
// #include "pattern.h"
import "C"

import (
	"fmt"
	"unsafe"
)

// Pattern is the content of one message. It depends on the message and on the
// offset, so that stale, shifted and misdelivered bytes all show.
type Pattern uint64

// NewPattern returns the content of message seq in a stream.
func NewPattern(stream uint64, seq int64) Pattern {
	x := stream*C.PATTERN_STEP + uint64(seq) + 1
	for range 2 {
		x *= 0xd6e8feb86659fd93
		x ^= x >> 32
	}
	return Pattern(x)
}

// Fill writes the pattern over p.
func (pat Pattern) Fill(p []byte) {
	C.pattern_fill((*C.uchar)(unsafe.SliceData(p)), C.size_t(len(p)), C.uint64_t(pat))
}

// Check names the first byte of p that Fill would not have written.
func (pat Pattern) Check(p []byte) error {
	if C.pattern_holds((*C.uchar)(unsafe.SliceData(p)), C.size_t(len(p)), C.uint64_t(pat)) {
		return nil
	}
	want, i := make([]byte, len(p)), 0
	pat.Fill(want)
	for i < len(p)-1 && p[i] == want[i] {
		i++
	}
	return fmt.Errorf("byte %d of %d is %#02x, not %#02x", i, len(p), p[i], want[i])
}

// Touched returns p, written all over. Unwritten pages all map to the kernel's one
// page of zeros, which would stay in the cache and flatter large sizes.
func Touched(p []byte) []byte {
	NewPattern(0, 0).Fill(p)
	return p
}
