package ucx

// #include "ucx.h"
import "C"

import (
	"bytes"
	"unsafe"

	"github.com/ucxrx/ucxrx/internal/ucxfix"
)

// Exposed is memory that peers can reach with a key.
type Exposed struct{ handle C.ucp_mem_h }

func (c Context) expose(address C.uintptr_t, size int) (e Exposed, data *C.char, r Result) {
	r = capture(func(log *C.rx_log) C.ucs_status_t {
		return C.rx_expose(c.handle, address, C.size_t(size), &e.handle, &data, log)
	})
	return e, data, r
}

// Expose takes mapped or pinned memory, which is not empty.
func (c Context) Expose(p []byte) (Exposed, Result) {
	e, _, r := c.expose(cAddress(p), len(p))
	return e, r
}

// Allocate gives memory that is exposed, and that Unexpose frees.
func (c Context) Allocate(size int) ([]byte, Exposed, Result) {
	e, data, r := c.expose(0, size)
	if r.Status != OK {
		return nil, e, r
	}
	return goBytes(data, size), e, r
}

// Pack gives UCX's own key, of at most limit bytes.
func (c Context) Pack(e Exposed, limit int) ([]byte, Status) {
	key, size := make([]byte, limit), C.size_t(limit)
	s := Status(C.rx_key_pack(c.handle, e.handle, cData(key), &size))
	return bytes.Clone(key[:min(int(size), limit)]), s
}

// Unexpose comes before Destroy.
func (c Context) Unexpose(e Exposed) { C.rx_unexpose(c.handle, e.handle) }

// Key is a peer's key, ready for use on one endpoint.
type Key struct{ handle C.ucp_rkey_h }

// Unpack trusts the packed key: UCX crashes on a damaged one.
func (ep *Endpoint) Unpack(packed []byte) (k Key, r Result) {
	hidden := Status(ucxfix.UnpackKey(func() {
		r = capture(func(log *C.rx_log) C.ucs_status_t { return C.rx_key_unpack(ep.c(), cData(packed), &k.handle, log) })
	}))
	if r.Status == OK && hidden != OK {
		k.Destroy()
		r.Status = hidden
	}
	return k, r
}

// Destroy comes after the end of the ops that use the key, and before the worker's Destroy.
func (k Key) Destroy() { C.rx_key_destroy(k.handle) }

// Mapped reports whether the peer's memory at address is shared with this process.
func (k Key) Mapped(address uint64) bool {
	return bool(C.rx_key_is_mapped(k.handle, C.uint64_t(address)))
}

// Access puts p at the peer's address, or else gets it from there. It ends as a send
// does. p is mapped or pinned, and lies in the registration, if there is one.
func (ep *Endpoint) Access(o *Op, put bool, p []byte, in Pinned, k Key, address uint64) Status {
	local := C.rx_span{address: cAddress(p), length: C.size_t(len(p))}
	pinned, key := uintptr(unsafe.Pointer(in.handle)), uintptr(unsafe.Pointer(k.handle))
	C.rx_access(ep.handle(), o.handle(), C.bool(put), local, C.uintptr_t(pinned), C.uintptr_t(key), C.uint64_t(address))
	return o.Status()
}
