// Package address has the envelopes around UCX's address of a worker and around its
// remote keys, which let a damaged or incompatible one be refused. UCX itself would
// abort or hang.
package address

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Header comes first, then a Body and a CRC-32C of both, all little-endian. Every
// format begins with the magic and its number, and ends with the checksum.
type Header struct {
	Magic  [4]byte
	Format uint8
	UCX    ucx.Version // zero: made by FromNative, and nothing is known of the peer
	Agreed Agreed
	Origin Origin
	Traits Traits
	RMA    Owner // zero without RMA
	RDMA   bool
	// IgnoresPIDs reports that the worker can share memory with one in another PID namespace that does too.
	IgnoresPIDs bool
	Alias       ucx.Alias
	IPCount     uint16
	NativeSize  uint32 // the rest of the Body is its Network
}

// Owner is a random number that tells one context's keys from another's.
type Owner uint64

// Body is the part of varying size.
type Body struct {
	// IPs are those at which the worker's TCP transport is reached, best first, each with the size of its network.
	IPs []netip.Prefix
	// Native is UCX's own address.
	Native []byte
	// UCX chooses shared memory for any peer in its IPC namespace, even where the user
	// or another namespace keeps that from working. So a worker with both kinds of
	// transport adds this second address, without shared memory.
	Network []byte
}

// storedIP is one of a Body's IPs. An IPv4 address is mapped into IPv6, and keeps its own count of bits.
type storedIP struct {
	Addr [16]byte
	Bits uint8
}

const format = 3

// MaxSize is that of the largest address.
const MaxSize = 64 << 10

var magic = [4]byte{'U', 'C', 'X', 'R'}

var addressEnvelope = envelope{
	magic: magic, maxSize: MaxSize, name: "address", fromNative: "FromNative",
	advice: "pass the peer's Worker.Address whole and unchanged",
}

// Seal puts UCX's address in an envelope.
func Seal(h Header, b Body) []byte {
	h.Magic, h.Format, h.IPCount, h.NativeSize = magic, format, uint16(len(b.IPs)), uint32(len(b.Native))
	a, _ := binary.Append(nil, binary.LittleEndian, h) // cannot fail: h has a fixed size
	for _, ip := range b.IPs {
		a, _ = binary.Append(a, binary.LittleEndian, storedIP{ip.Addr().As16(), uint8(ip.Bits())})
	}
	return appendChecksum(slices.Concat(a, b.Native, b.Network))
}

// Open checks an envelope and takes it apart.
func Open(a []byte) (h Header, b Body, err error) {
	if len(a) == 0 {
		return h, b, errors.New("ucp: address is empty: " + addressEnvelope.advice)
	}
	if a, err = addressEnvelope.open(a); err != nil {
		return h, b, err
	}
	if len(a) > len(magic) && a[len(magic)] != format {
		return h, b, formatError("address", a[len(magic)], format)
	}
	n, err := binary.Decode(a, binary.LittleEndian, &h)
	ips := make([]storedIP, h.IPCount)
	if err == nil {
		a = a[n:]
		n, err = binary.Decode(a, binary.LittleEndian, ips)
	}
	if err != nil || h.NativeSize == 0 || int64(h.NativeSize) > int64(len(a)-n) {
		return h, b, addressEnvelope.contentError()
	}
	for _, ip := range ips {
		b.IPs = append(b.IPs, netip.PrefixFrom(netip.AddrFrom16(ip.Addr).Unmap(), int(ip.Bits)))
	}
	end := n + int(h.NativeSize)
	b.Native, b.Network = a[n:end], a[end:]
	return h, b, nil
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
