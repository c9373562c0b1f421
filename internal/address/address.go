// Package address has the envelopes around UCX's address of a worker and around its
// remote keys, which let a damaged or incompatible one be refused. UCX itself would
// abort or hang.
package address

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Header comes first, then a Body and a CRC-32C of both, all little-endian.
type Header struct {
	Magic  [4]byte
	Format uint8
	UCX    ucx.Version // zero: made by FromNative, and nothing is known of the peer
	Agreed Agreed
	Origin Origin
}

const format = 1

// MaxSize is that of the largest address.
const MaxSize = 64 << 10

var (
	magic      = [4]byte{'U', 'C', 'X', 'R'}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Seal puts UCX's address in an envelope.
func Seal(h Header, b Body) []byte {
	h.Magic, h.Format = magic, format
	a, _ := binary.Append(nil, binary.LittleEndian, h) // cannot fail: h has a fixed size
	return appendChecksum(b.appendTo(a))
}

func appendChecksum(p []byte) []byte {
	return binary.LittleEndian.AppendUint32(p, crc32.Checksum(p, castagnoli))
}

func hasChecksum(p []byte) bool {
	end := len(p) - crc32.Size
	return end >= 0 && binary.LittleEndian.Uint32(p[end:]) == crc32.Checksum(p[:end], castagnoli)
}

// Open checks an envelope and takes it apart.
func Open(a []byte) (h Header, b Body, err error) {
	const resend = "pass the peer's Worker.Address whole and unchanged"
	body := len(a) - crc32.Size
	switch {
	case len(a) == 0:
		return h, b, errors.New("ucp: address is empty: " + resend)
	case !bytes.HasPrefix(a, magic[:min(len(a), len(magic))]):
		return h, b, errors.New("ucp: not a ucxrx address: " + resend + ", or wrap a C peer's with FromNative")
	case len(a) > MaxSize:
		return h, b, fmt.Errorf("ucp: address of %d bytes is over the limit of %d: %s", len(a), MaxSize, resend)
	case !hasChecksum(a):
		return h, b, errors.New("ucp: address is cut short or damaged (wrong checksum): " + resend)
	}
	n, err := binary.Decode(a[:body], binary.LittleEndian, &h)
	switch {
	case err == nil && h.Format != format:
		return h, b, fmt.Errorf("ucp: address has format %d, and this ucxrx reads format %d: upgrade it", h.Format, format)
	case err != nil || n == body:
		return h, b, errors.New("ucp: address holds no UCX address: " + resend)
	}
	if !h.FromUcxrx() {
		return h, Body{Native: a[n:body]}, nil
	}
	return h, parseBody(a[n:body]), nil
}

// FromUcxrx is false for the address of a C peer, of which nothing is known.
func (h Header) FromUcxrx() bool { return h.UCX != ucx.Version{} }

func checkVersion(theirs ucx.Version) error {
	if v := ucx.Loaded(); theirs.Major != v.Major || theirs.Minor != v.Minor {
		return fmt.Errorf("ucp: the peer runs UCX %v and this process UCX %v, which may not understand each other: "+
			"use one version at both ends", theirs, v)
	}
	return nil
}

// CheckPeer finds the differences that UCX would answer with a hang or a crash.
func (h Header) CheckPeer(ours Agreed) error {
	if !h.FromUcxrx() {
		return nil
	}
	if err := checkVersion(h.UCX); err != nil {
		return err
	}
	for i, theirs := range h.Agreed {
		if theirs != ours[i] && theirs != 0 && ours[i] != 0 {
			return fmt.Errorf("ucp: %s is %d at the peer and %d here: segment and FIFO sizes must be equal at both ends",
				agreedSettings[i].name, theirs, ours[i])
		}
	}
	return nil
}
