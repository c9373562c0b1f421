package pages

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Kernel maps memory behind UCX's back, so a device must never be given it.
var Kernel = Source{
	Owner:   "link",
	Map:     func(size int) ([]byte, error) { return mapPages(size, true) },
	MapSlab: func(size int) ([]byte, error) { return mapPages(size, false) },
	Trim:    trim,
	Unmap:   unmap,
}

func mapPages(size int, oneBuffer bool) ([]byte, error) {
	first, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	mem := unsafe.Slice((*byte)(first), size)
	choosePageSize(mem, oneBuffer)
	return mem, nil
}

func trim(mem []byte) { _ = unix.Madvise(mem, unix.MADV_DONTNEED) } // if refused, the pages only stay longer

// unmap at least gives the pages back at vm.max_map_count, where no hole can be cut into a mapping.
func unmap(mem []byte) {
	if unix.MunmapPtr(unsafe.Pointer(&mem[0]), uintptr(len(mem))) != nil {
		trim(mem)
	}
}
