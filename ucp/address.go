package ucp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Address is how peers reach a worker: UCX's own address, in an envelope that
// lets Connect refuse a damaged or incompatible one. UCX itself would abort or
// hang. Pass it on as opaque bytes.
//
// The checksum guards against accidents. It does not guard against forgery.
type Address []byte

// The envelope is an addressHeader, UCX's address, and a CRC-32C of both, all
// little-endian.
type addressHeader struct {
	Magic  [4]byte
	Format uint8
	UCX    version // zero: made by FromNative, and nothing is known of the peer
	Agreed agreed
	Origin origin
}

const (
	addressFormat = 1
	maxAddress    = 64 << 10
)

var (
	addressMagic = [4]byte{'U', 'C', 'X', 'R'}
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
)

func sealAddress(h addressHeader, native []byte) Address {
	h.Magic, h.Format = addressMagic, addressFormat
	a, _ := binary.Append(nil, binary.LittleEndian, h) // cannot fail: h has a fixed size
	a = append(a, native...)
	return binary.LittleEndian.AppendUint32(a, crc32.Checksum(a, castagnoli))
}

// FromNative wraps the bytes of a C peer's ucp_worker_get_address. They must be
// trusted: they cannot be checked, and UCX aborts the process on bad ones.
func FromNative(native []byte) Address { return sealAddress(addressHeader{}, native) }

// Native is the address that a C peer passes to ucp_ep_create, or nil if a is
// damaged.
func (a Address) Native() []byte {
	_, native, _ := a.open()
	return bytes.Clone(native)
}

func (a Address) open() (h addressHeader, native []byte, err error) {
	const resend = "pass the peer's Worker.Address whole and unchanged"
	body := len(a) - crc32.Size
	switch {
	case len(a) == 0:
		return h, nil, errors.New("ucp: address is empty: " + resend)
	case !bytes.HasPrefix(a, addressMagic[:min(len(a), len(addressMagic))]):
		return h, nil, errors.New("ucp: not a ucxrx address: " + resend + ", or wrap a C peer's with FromNative")
	case len(a) > maxAddress:
		return h, nil, fmt.Errorf("ucp: address of %d bytes is over the limit of %d: %s", len(a), maxAddress, resend)
	case body < 0 || binary.LittleEndian.Uint32(a[body:]) != crc32.Checksum(a[:body], castagnoli):
		return h, nil, errors.New("ucp: address is cut short or damaged (wrong checksum): " + resend)
	}
	n, err := binary.Decode(a[:body], binary.LittleEndian, &h)
	switch {
	case err == nil && h.Format != addressFormat:
		return h, nil, fmt.Errorf("ucp: address has format %d, and this ucxrx reads format %d: upgrade it", h.Format, addressFormat)
	case err != nil || n == body:
		return h, nil, errors.New("ucp: address holds no UCX address: " + resend)
	}
	return h, a[n:body], nil
}

// checkPeer finds the differences that UCX would answer with a hang or a crash.
func (h addressHeader) checkPeer(ours agreed) error {
	if h.UCX == (version{}) {
		return nil
	}
	if v := cVersion(); h.UCX.Major != v.Major || h.UCX.Minor != v.Minor {
		return fmt.Errorf("ucp: the peer runs UCX %v and this process UCX %v, which may not understand each other: "+
			"use one version at both ends", h.UCX, v)
	}
	for i, theirs := range h.Agreed {
		if theirs != ours[i] && theirs != 0 && ours[i] != 0 {
			return fmt.Errorf("ucp: %s is %d at the peer and %d here: segment and FIFO sizes must be equal at both ends",
				agreedSettings[i].name, theirs, ours[i])
		}
	}
	return nil
}
