package engine

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/ucxrx/ucxrx/internal/pages"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// loan is the program's own memory, for as long as it is a Buffer.
type loan struct {
	mem      []byte
	readOnly bool
	pinner   runtime.Pinner
	returned chan struct{}
	end      func() // once
	pins     pins
}

// Register is Borrow, and then Pin.
func (c *Context) Register(p []byte) (*Buffer, error) {
	if err := c.checkOpen(); err != nil {
		return nil, err
	}
	b, err := Borrow(p)
	if err != nil {
		return nil, fmt.Errorf("ucp: register: %w", err)
	}
	c.Pin(b)
	return b, nil
}

// Borrow makes p a Buffer, whose Close gives it back.
func Borrow(p []byte) (*Buffer, error) {
	readOnly, err := pages.Protection(p)
	if err != nil {
		return nil, err
	}
	l := &loan{mem: p, readOnly: readOnly, returned: make(chan struct{})}
	l.pins.in = make(map[*Context]ucx.Pinned)
	l.end = sync.OnceFunc(l.giveBack)
	if len(p) > 0 {
		l.pinner.Pin(&p[0])
	}
	b := &Buffer{mem: p, loan: l}
	runtime.AddCleanup(b, func(l *loan) { l.end() }, l) // a forgotten Pinner would end the process
	return b, nil
}

// giveBack comes before the program can free the pages, which UCX might not see.
// In the other order, its cache would keep them pinned for a while.
func (l *loan) giveBack() {
	if len(l.mem) > 0 {
		ucx.Forget(l.mem)
	}
	l.unpinEverywhere()
	l.pinner.Unpin()
	l.mem = nil
	close(l.returned)
}

// ReadOnly reports a Buffer that nothing can be received into.
func (b *Buffer) ReadOnly() bool { return b.loan != nil && b.loan.readOnly }

// Returned is closed once a borrowed Buffer is closed and UCX is done with it.
func (b *Buffer) Returned() <-chan struct{} { return b.loan.returned }
