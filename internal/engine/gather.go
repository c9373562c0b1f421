package engine

import (
	"context"
	"sync"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Content is the bytes of one message: a slice, or several that count as joined.
type Content struct {
	Whole []byte // nil if Gather has left the parts apart, as it does above smallMax
	held  *gathered
}

// gathered is recycled, so that neither it nor the caller's list is allocated each time.
type gathered struct {
	parts  [][]byte
	size   int // of parts
	joined [smallMax]byte
}

var spareGathered = sync.Pool{New: func() any { return new(gathered) }}

// Gather joins small parts, for which a copy is cheapest. The caller calls Done.
func Gather(parts [][]byte) (Content, error) {
	if err := checkParts(len(parts)); err != nil {
		return Content{}, err
	}
	g, size := spareGathered.Get().(*gathered), iov.Size(parts)
	if size <= smallMax {
		iov.Gather(g.joined[:], parts)
		return Content{Whole: g.joined[:size], held: g}, nil
	}
	g.parts, g.size = append(g.parts, parts...), size
	return Content{held: g}, nil
}

// Done ends the use of Gather's result.
func (c Content) Done() {
	g := c.held
	clear(g.parts)
	g.parts, g.size = g.parts[:0], 0
	spareGathered.Put(g)
}

func (c Content) inParts() bool { return c.held != nil && c.held.size > 0 }

// SendContentLocked is SendLocked for a message that may be in parts.
func (ep *Endpoint) SendContentLocked(ctx context.Context, tag uint64, c Content) error {
	if c.inParts() {
		return ep.sendLarge(ctx, ucx.Label{Tag: tag}, c.held.parts)
	}
	return ep.SendLocked(ctx, tag, c.Whole)
}
