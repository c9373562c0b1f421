package pages

import (
	"fmt"
	"os"
	"runtime/debug"
	"sync/atomic"
	"unsafe"
)

// probe learns p's protection by touching a word of each page, which changes none but commits them.
func probe(p []byte) (readOnly bool, err error) {
	page := os.Getpagesize()
	for offset := 0; offset < len(p); {
		at := unsafe.Pointer(&p[offset])
		word := (*uint32)(unsafe.Add(at, -int(uintptr(at)%4)))
		if faults(func() { load(word) }) {
			return false, unreadableAt(offset)
		}
		readOnly = readOnly || faults(func() { atomic.AddUint32(word, 0) })
		offset += page - int(uintptr(at)%uintptr(page))
	}
	return readOnly, nil
}

func unreadableAt(offset int) error {
	return fmt.Errorf("the memory cannot be read at offset %d: keep all of it mapped, with PROT_READ", offset)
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
