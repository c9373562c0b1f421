//go:build linux && cgo && !ucxrx_noucx

package testpeer

// #include <unistd.h>
import "C"

// HeapEnd is where libc takes C's heap to end.
func HeapEnd() uintptr { return uintptr(C.sbrk(0)) }
