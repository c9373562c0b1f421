package engine

import (
	"cmp"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/recycle"
	"github.com/ucxrx/ucxrx/internal/room"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// A buffer leaves Go's runtime some room, but less than a set-up does and least if it
// is small, so that connections go on when no more can be made.
var (
	leftByLarge = room.Need{Mappings: 256, Bytes: spare.Bytes / 2}
	leftBySmall = room.Need{Mappings: 32}
)

// Map is ucx.Map, with an error for users. It may run under a worker's lock.
func Map(size int) ([]byte, error) {
	if size <= 128<<10 {
		return mapLeaving(leftBySmall, size, ucx.Map)
	}
	return mapLeaving(leftByLarge, size, ucx.Map)
}

func mapLeaving(left room.Need, size int, mapPages func(int) ([]byte, error)) (mem []byte, err error) {
	if err = room.Estimate(room.Need{Mappings: 2, Bytes: size}, left); err == nil {
		if mem, err = mapPages(size); err != nil {
			err = cmp.Or(outOfMappings(), fmt.Errorf("%w: %w", err, errMemory))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("ucp: map %d bytes: %w", size, err)
	}
	return mem, nil
}

// outOfMappings needs no count of them: little else denies a process one page.
func outOfMappings() error {
	page, err := ucx.Map(1)
	if err != nil {
		return room.ErrMappings
	}
	ucx.Unmap(page)
	return nil
}

// NewPool recycles buffers that UCX may be given. It keeps up to limit bytes of spare ones.
func NewPool(limit int) *recycle.Pool {
	return recycle.New(limit, recycle.System{
		Map:     Map,
		MapSlab: func(size int) ([]byte, error) { return mapLeaving(spare, size, ucx.MapSlab) },
		Trim:    ucx.Trim,
		Unmap:   ucx.Unmap,
	})
}
