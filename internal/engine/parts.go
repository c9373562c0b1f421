package engine

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/internal/pages"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Part is some bytes of a Buffer. It has the layout of ucp.Part.
type Part struct {
	Buffer      *Buffer
	Offset, Len int
}

// InPlaceFrom is the size from which a span is better given to a network than copied.
const InPlaceFrom = 64 << 10

var errReadOnly = errors.New("ucp: the buffer's memory is read-only: receive into one that is mapped with PROT_WRITE")

func checkParts(count int) error {
	if count > iov.MaxParts {
		return fmt.Errorf("a message of %d parts is over the limit of %d: join some, or send several", count, iov.MaxParts)
	}
	return nil
}

// resetSpans makes room for a message of count parts.
func (o *op) resetSpans(count int) error {
	if !o.c.Spans().Reset(count) {
		return fmt.Errorf("ucp: list %d parts: %w: %w", count, ucx.NoMemory, pages.ErrMemory)
	}
	return nil
}

// borrow makes parts the spans of o, and keeps their buffers open until giveBack.
func (o *op) borrow(parts []Part) error {
	if err := checkParts(len(parts)); err != nil {
		return fmt.Errorf("ucp: %w", err)
	}
	if err := o.resetSpans(len(parts)); err != nil {
		return err
	}
	for i, part := range parts {
		p, err := part.Buffer.slice(part.Offset, part.Len)
		if err == nil && (i == 0 || part.Buffer != parts[i-1].Buffer) {
			err = o.hold(part.Buffer)
		}
		if err != nil {
			o.giveBack()
			return err
		}
		o.c.Spans().Add(p)
	}
	return nil
}

// borrowSpans is borrow for spans of one Buffer, or of mapped memory if that is nil.
func (o *op) borrowSpans(b *Buffer, spans [][]byte) error {
	err := o.resetSpans(len(spans))
	if err == nil && b != nil {
		err = o.hold(b)
	}
	if err != nil {
		o.giveBack()
		return err
	}
	for _, span := range spans {
		o.c.Spans().Add(span)
	}
	return nil
}

// pinSpans makes slices, which may be Go's, the spans of o. The caller unpins them.
func (o *op) pinSpans(pinner *runtime.Pinner, slices [][]byte) error {
	if err := o.resetSpans(len(slices)); err != nil {
		return err
	}
	for _, p := range slices {
		if len(p) > 0 {
			pinner.Pin(&p[0])
			o.c.Spans().Add(p)
		}
	}
	return nil
}

func (o *op) hold(b *Buffer) error {
	err := b.Borrow()
	if err == nil {
		o.buffers = append(o.buffers, b)
	}
	return err
}

// giveBack takes the spans away from o.
func (o *op) giveBack() {
	o.c.Spans().Drop()
	o.releaseBuffers()
}

func (o *op) releaseBuffers() {
	for i, b := range o.buffers {
		b.GiveBack()
		o.buffers[i] = nil
	}
	o.buffers = o.buffers[:0]
}
