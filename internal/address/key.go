package address

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// KeyHeader comes first in a key, then UCX's own key and a CRC-32C of both, all little-endian.
type KeyHeader struct {
	Magic   [4]byte
	Format  uint8
	UCX     ucx.Version // zero for the key of a C peer
	Owner   Owner       // the same
	Address uint64      // of the memory, in its process
	Size    uint64
}

const keyFormat = 1

// MaxKeySize is that of the largest key.
const MaxKeySize = 4 << 10

var keyMagic = [4]byte{'U', 'C', 'X', 'K'}

var keyEnvelope = envelope{
	magic: keyMagic, maxSize: MaxKeySize, name: "key", fromNative: "KeyFromNative",
	advice: "pass what the peer's Context.Expose returned, whole and unchanged",
}

// SealKey puts UCX's key in an envelope.
func SealKey(h KeyHeader, native []byte) []byte {
	h.Magic, h.Format = keyMagic, keyFormat
	k, _ := binary.Append(nil, binary.LittleEndian, h) // cannot fail: h has a fixed size
	return appendChecksum(append(k, native...))
}

// OpenKey checks an envelope and takes it apart.
func OpenKey(k []byte) (h KeyHeader, native []byte, err error) {
	if k, err = keyEnvelope.open(k); err != nil {
		return h, nil, err
	}
	n, err := binary.Decode(k, binary.LittleEndian, &h)
	switch {
	case err == nil && h.Format != keyFormat:
		return h, nil, formatError("key", h.Format, keyFormat)
	case err != nil || n == len(k):
		return h, nil, keyEnvelope.contentError()
	case h.Size > math.MaxInt || h.Address > math.MaxUint64-h.Size:
		return h, nil, fmt.Errorf("ucp: key names %d bytes at %#x, which no process has: check KeyFromNative's arguments", int64(h.Size), h.Address)
	}
	return h, k[n:], nil
}

// CheckPeer refuses a key that UCX would crash on, or apply to the wrong process.
// Peer is the context of the endpoint's peer, or zero if that is unknown.
func (h KeyHeader) CheckPeer(peer Owner) error {
	if h.UCX == (ucx.Version{}) {
		return nil
	}
	if peer != 0 && peer != h.Owner {
		return errors.New("ucp: the key is not from this endpoint's peer: use an endpoint to the context that made it")
	}
	return checkVersion(h.UCX)
}
