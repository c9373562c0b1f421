// Package address has the envelopes around UCX's address of a worker and around its
// remote keys, which let a damaged or incompatible one be refused. UCX itself would
// abort or hang.
package address

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Header comes first, then a Body and a CRC-32C of both, all little-endian. Every
// format begins with the magic and its number, and ends with the checksum.
type Header struct {
	Magic      [4]byte
	Format     uint8
	UCX        ucx.Version // zero: made by FromNative, and nothing is known of the peer
	Agreed     Agreed
	Origin     Origin
	Traits     Traits
	RMA        Owner  // zero without RMA
	NativeSize uint32 // the rest of the Body is its Network
}

// Owner is a random number that tells one context's keys from another's.
type Owner uint64

// Body has UCX's own addresses.
type Body struct {
	Native []byte
	// UCX chooses shared memory for any peer in its IPC namespace, even where the user
	// or the network namespace keeps that from working. So a worker with both kinds of
	// transport adds this second address, without shared memory.
	Network []byte
}

// Choose gives the address that UCX should connect to.
func (b Body) Choose(o Origin) []byte {
	if len(b.Network) > 0 && (!o.SharesNetwork() || o.otherUser()) {
		return b.Network
	}
	return b.Native
}

const format = 2

// MaxSize is that of the largest address.
const MaxSize = 64 << 10

var (
	magic      = [4]byte{'U', 'C', 'X', 'R'}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Seal puts UCX's address in an envelope.
func Seal(h Header, b Body) []byte {
	h.Magic, h.Format, h.NativeSize = magic, format, uint32(len(b.Native))
	a, _ := binary.Append(nil, binary.LittleEndian, h) // cannot fail: h has a fixed size
	return appendChecksum(slices.Concat(a, b.Native, b.Network))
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
	a = a[:len(a)-crc32.Size]
	if len(a) > len(magic) && a[len(magic)] != format {
		return h, b, formatError("address", a[len(magic)], format)
	}
	n, err := binary.Decode(a, binary.LittleEndian, &h)
	if err != nil || h.NativeSize == 0 || int64(h.NativeSize) > int64(len(a)-n) {
		return h, b, errors.New("ucp: address holds no UCX address: " + resend)
	}
	end := n + int(h.NativeSize)
	return h, Body{Native: a[n:end], Network: a[end:]}, nil
}

func formatError(what string, theirs, ours uint8) error {
	return fmt.Errorf("ucp: %s has format %d, and this ucxrx reads format %d: use one release of ucxrx at both ends", what, theirs, ours)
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
func (h Header) CheckPeer(ours Header) error {
	if !h.FromUcxrx() {
		return ours.Traits.checkNativePeer()
	}
	if err := cmp.Or(checkVersion(h.UCX), h.Traits.check(ours.Traits), h.Agreed.check(ours.Agreed)); err != nil {
		return err
	}
	if (h.RMA != 0) != (ours.RMA != 0) {
		return fmt.Errorf("ucp: Config.RMA is %t at the peer and %t here: it must be equal at both ends", h.RMA != 0, ours.RMA != 0)
	}
	return nil
}
