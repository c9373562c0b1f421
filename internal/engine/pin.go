package engine

import (
	"sync"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// A borrowed Buffer is registered with a context's RDMA devices as a whole, and once.
// Left to itself, UCX would register each message's bytes, and again all the
// earlier ones that they share a page with. The registration ends with the Buffer
// or with the context, whichever is first.

// pins is a loan's registration in each context that has used it.
type pins struct {
	mu sync.Mutex
	in map[*Context]ucx.Pinned // the value is unpinned if the devices have refused
}

var unpinned ucx.Pinned

// Pin registers b now, which its first use would otherwise do.
func (c *Context) Pin(b *Buffer) { c.pinned(b) }

// pinned reports whether UCX may be given addresses in b. If not, its bytes must be
// copied. Where b needs no registration, the result is the zero one, unpinned.
func (c *Context) pinned(b *Buffer) (registration ucx.Pinned, ok bool) {
	l := b.loan
	switch {
	case l == nil || !c.hasRDMA || len(b.mem) == 0:
		return unpinned, true
	case l.readOnly: // UCX asks devices to write to all that it registers
		return unpinned, false
	}
	l.pins.mu.Lock()
	defer l.pins.mu.Unlock()
	registration, tried := l.pins.in[c]
	if !tried && c.loans.add(l) {
		registration = c.c.Pin(b.mem)
		l.pins.in[c] = registration
	}
	return registration, registration != unpinned
}

// unpin needs the mutex of l's pins.
func (c *Context) unpin(l *loan) {
	if registration := l.pins.in[c]; registration != unpinned {
		c.c.Unpin(registration)
	}
	delete(l.pins.in, c)
	c.loans.remove(l)
}

func (l *loan) unpinEverywhere() {
	l.pins.mu.Lock()
	defer l.pins.mu.Unlock()
	for c := range l.pins.in {
		c.unpin(l)
	}
}

// unpinAll comes after the end of the workers.
func (c *Context) unpinAll() {
	for _, l := range c.loans.close() {
		l.pins.mu.Lock()
		c.unpin(l)
		l.pins.mu.Unlock()
	}
}

// canPin reports whether UCX may be given the addresses of o's spans.
func (w *Worker) canPin(o *op) bool {
	for _, b := range o.buffers {
		registration, ok := w.context.pinned(b)
		if !ok {
			return false
		}
		if len(o.buffers) == 1 {
			o.c.Spans().LieIn(registration)
		}
	}
	return true
}
