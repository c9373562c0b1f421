package pages

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"unsafe"
)

// probe learns p's protection by touching its first and last word, and changes neither.
// Touching every page would commit them all.
func probe(p []byte) (readOnly bool, err error) {
	if len(p) == 0 {
		return false, nil
	}
	for _, offset := range []int{0, len(p) - 1} {
		at := unsafe.Pointer(&p[offset])
		word := (*uint32)(unsafe.Add(at, -int(uintptr(at)%4)))
		if faults(func() { load(word) }) {
			return false, fmt.Errorf("the memory cannot be read at offset %d: keep all of it mapped, with PROT_READ", offset)
		}
		readOnly = readOnly || faults(func() { atomic.AddUint32(word, 0) })
	}
	return readOnly, nil
}

// load is a function of its own, so that the compiler keeps a read whose result nobody uses.
//
//go:noinline
func load(word *uint32) uint32 { return atomic.LoadUint32(word) }

func faults(touch func()) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { faulted = recover() != nil }()
	touch()
	return false
}
