package ucx

// #include "ucx.h"
import "C"

import (
	"net/netip"
	"unsafe"
)

// These belong to the TCP transport of a guarded worker, which ucxfix/tcp.h describes.
const (
	// GuardedDevice is the one that UCX takes it to be on.
	GuardedDevice = C.FIX_GUARDED_DEVICE
	// MostAddresses is how many it can be confined to.
	MostAddresses = C.FIX_MOST_ADDRESSES
)

// Alias names a guarded worker, and is 0 for any other. It is part of the address format.
type Alias uint64

// Port is the worker's.
func (a Alias) Port() uint16 { return uint16(a) }

func cIP(ip netip.Addr) (c C.fix_ip) {
	*(*[16]byte)(unsafe.Pointer(&c)) = ip.As16()
	return c
}

func goIP(c C.fix_ip) netip.Addr { return netip.AddrFrom16(*(*[16]byte)(unsafe.Pointer(&c))).Unmap() }

// Alias is the worker's.
func (w *Worker) Alias() Alias { return Alias(w.fixes.alias) }

// Caller gives the address from which peer has a connection open to this worker, or else the zero one.
func (w *Worker) Caller(peer Alias) netip.Addr {
	var ip C.fix_ip
	if !C.fix_find_caller(&w.fixes, C.fix_alias(peer), &ip) {
		return netip.Addr{}
	}
	return goIP(ip)
}

// TakeDialed gives the port that a listener has named since the last call, as that of its worker.
func (w *Worker) TakeDialed() netip.AddrPort {
	dialed := w.fixes.last_dialed
	w.fixes.last_dialed = C.fix_place{}
	return netip.AddrPortFrom(goIP(dialed.ip), uint16(dialed.port))
}
