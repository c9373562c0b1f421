// Package pages is memory outside Go's heap: where buffers come from, who is using
// some, and what may be done with the program's own. It needs no cgo.
package pages

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/room"
)

// ErrMemory is the advice for a shortage that no measurement explains.
var ErrMemory = errors.New("check free memory, ulimit -v, ulimit -d and vm.overcommit_memory")

// Source maps memory within the limits of the process. Its methods may run under a worker's lock.
type Source struct {
	// Owner begins the text of an error.
	Owner string
	// These are as in recycle.System, and check no limit.
	Map, MapSlab func(size int) ([]byte, error)
	Trim, Unmap  func([]byte)
}

// A buffer leaves Go's runtime some room, but less than a set-up does and least if it
// is small, so that connections go on when no more can be made.
var (
	leftByLarge = room.Need{Mappings: 256, Bytes: room.Spare.Bytes / 2}
	leftBySmall = room.Need{Mappings: 32}
)

// Buffer maps one.
func (s Source) Buffer(size int) ([]byte, error) {
	if size <= 128<<10 {
		return s.mapLeaving(leftBySmall, size, s.Map)
	}
	return s.mapLeaving(leftByLarge, size, s.Map)
}

func (s Source) mapLeaving(left room.Need, size int, mapPages func(int) ([]byte, error)) (mem []byte, err error) {
	if err = room.Estimate(room.Need{Mappings: 2, Bytes: size}, left); err == nil {
		if mem, err = mapPages(size); err != nil {
			err = cmp.Or(s.outOfMappings(), fmt.Errorf("%w: %w", err, ErrMemory))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: map %d bytes: %w", s.Owner, size, err)
	}
	return mem, nil
}

// outOfMappings needs no count of them: little else denies a process one page.
func (s Source) outOfMappings() error {
	page, err := s.Map(1)
	if err != nil {
		return room.ErrMappings
	}
	s.Unmap(page)
	return nil
}

// NewPool recycles buffers. It keeps up to limit bytes of spare ones.
func (s Source) NewPool(limit int) *recycle.Pool {
	return recycle.New(limit, recycle.System{
		Map:     s.Buffer,
		MapSlab: func(size int) ([]byte, error) { return s.mapLeaving(room.Spare, size, s.MapSlab) },
		Trim:    s.Trim,
		Unmap:   s.Unmap,
	})
}
