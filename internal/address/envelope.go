package address

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// envelope is what an address and a key have in common: each begins with its magic,
// and ends with a CRC-32C.
type envelope struct {
	magic   [4]byte
	maxSize int
	// These go into errors.
	name       string
	advice     string
	fromNative string // the function that wraps a C peer's
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendChecksum(p []byte) []byte {
	return binary.LittleEndian.AppendUint32(p, crc32.Checksum(p, castagnoli))
}

// open checks p, and gives it without its checksum.
func (e envelope) open(p []byte) ([]byte, error) {
	end := len(p) - crc32.Size
	switch {
	case len(p) == 0 || !bytes.HasPrefix(p, e.magic[:min(len(p), len(e.magic))]):
		return nil, fmt.Errorf("ucp: not a ucxrx %s: %s, or wrap a C peer's with %s", e.name, e.advice, e.fromNative)
	case len(p) > e.maxSize:
		return nil, fmt.Errorf("ucp: %s of %d bytes is over the limit of %d: %s", e.name, len(p), e.maxSize, e.advice)
	case end < 0 || binary.LittleEndian.Uint32(p[end:]) != crc32.Checksum(p[:end], castagnoli):
		return nil, fmt.Errorf("ucp: %s is cut short or damaged (wrong checksum): %s", e.name, e.advice)
	}
	return p[:end], nil
}

// contentError is for an envelope that is whole, but lacks UCX's own part.
func (e envelope) contentError() error {
	return fmt.Errorf("ucp: %s holds no UCX %[1]s: %s", e.name, e.advice)
}

func formatError(what string, theirs, ours uint8) error {
	return fmt.Errorf("ucp: %s has format %d, and this ucxrx reads format %d: use one release of ucxrx at both ends", what, theirs, ours)
}
