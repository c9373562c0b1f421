package recycle

import (
	"slices"
	"unsafe"
)

// With a mapping for each buffer, freeing every other one would cut the process's
// mappings into more pieces than vm.max_map_count allows. So buffers are carved out of
// slabs. Each slab is as large as all earlier ones of its size together, within these limits.
const (
	largestCarved = 1 << 20
	leastInSlab   = 8 // buffers
	largestSlab   = 32 << 20
)

// slabs is the mappings that hold the buffers of one size, oldest first.
type slabs []*slab

type slab struct {
	mem    []byte
	vacant []int32 // the places that are neither in use nor spare
}

// carve gives a buffer that has no pages yet. It prefers old slabs, so that new ones can empty.
func (all *slabs) carve(size int, system System) ([]byte, error) {
	mapped := 0
	for _, s := range *all {
		if len(s.vacant) > 0 {
			return s.take(size), nil
		}
		mapped += len(s.mem)
	}
	if size > largestCarved {
		return system.Map(size)
	}
	mem, err := system.MapSlab(min(max(mapped, leastInSlab*size), largestSlab))
	if err != nil { // near a limit of the system, there may still be room for one buffer
		return system.Map(size)
	}
	s := &slab{mem: mem}
	for place := len(mem)/size - 1; place >= 0; place-- {
		s.vacant = append(s.vacant, int32(place))
	}
	*all = append(*all, s)
	return s.take(size), nil
}

func (s *slab) take(size int) []byte {
	last := len(s.vacant) - 1
	place := int(s.vacant[last])
	s.vacant = s.vacant[:last]
	return s.mem[place*size:][:size:size]
}

// vacate takes a buffer back for good. It gives the mapping that is now unneeded, or nil.
func (all *slabs) vacate(mem []byte) (unneeded []byte) {
	for i, s := range *all {
		offset := address(mem) - address(s.mem)
		if offset >= uintptr(len(s.mem)) {
			continue
		}
		s.vacant = append(s.vacant, int32(int(offset)/len(mem)))
		if len(s.vacant)*len(mem) < len(s.mem) {
			return nil
		}
		*all = slices.Delete(*all, i, i+1)
		return s.mem
	}
	return mem // it has a mapping of its own
}

func address(mem []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mem))) }
