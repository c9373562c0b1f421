package ucp

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/ucxrx/ucxrx/internal/address"
	"github.com/ucxrx/ucxrx/internal/engine"
)

// WithoutTakeover switches the takeover timer off, in a process that has no worker yet.
func WithoutTakeover() { engine.Takeover = time.Hour }

// WithUCXMinor is a as a peer on another version of UCX would have made it.
func WithUCXMinor(a Address, minor uint8) Address {
	h, body, _ := address.Open(a)
	h.UCX.Minor = minor
	return address.Seal(h, body)
}

// WithIP is a as its worker would have made it, if it had only that address.
func WithIP(a Address, ip string) Address {
	h, body, _ := address.Open(a)
	body.IPs = []netip.Prefix{netip.MustParsePrefix(ip + "/32")}
	return address.Seal(h, body)
}

// FromAnotherHost is a without what tells that its worker is on this one.
func FromAnotherHost(a Address) Address {
	h, body, _ := address.Open(a)
	h.Origin = address.Origin{}
	return address.Seal(h, body)
}

// AsAnotherProgramSeesIt is UCX's own address within a, even if Native would withhold it,
// with a real IPv4 address in the place of the worker's alias.
func AsAnotherProgramSeesIt(a Address, ip string) Address {
	const plainAliases = 228 << 24
	h, body, _ := address.Open(a)
	alias := binary.BigEndian.AppendUint32(nil, plainAliases|uint32(h.Alias>>16))
	return FromNative(bytes.Replace(body.Native, alias, netip.MustParseAddr(ip).AsSlice(), 1))
}

// Occupy holds a worker's lock, as a long operation does.
func Occupy(w *Worker) (release func()) {
	w.engine().Mutex().Lock()
	return w.engine().Mutex().Unlock
}
