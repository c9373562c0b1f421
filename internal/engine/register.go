package engine

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"unsafe"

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
	readOnly, err := protection(p)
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

// protection finds p among the process's mappings, since a wrong guess would be a
// fault in C, at a moment of a peer's choosing.
func protection(p []byte) (readOnly bool, err error) {
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return false, err
	}
	defer maps.Close()
	start := uint64(uintptr(unsafe.Pointer(unsafe.SliceData(p))))
	checked, end := start, start+uint64(len(p))
	lines := bufio.NewScanner(maps)
	lines.Buffer(make([]byte, 1024), 1<<20) // the kernel writes no more lines than are asked for
	for checked < end && lines.Scan() {
		m := parseMapping(lines.Bytes())
		if m.end <= checked {
			continue
		}
		if m.start > checked || !m.readable {
			break
		}
		checked, readOnly = m.end, readOnly || !m.writable
	}
	if err = lines.Err(); err == nil && checked < end {
		err = fmt.Errorf("the memory cannot be read at offset %d: keep all of it mapped, with PROT_READ", checked-start)
	}
	return readOnly, err
}

type mapping struct {
	start, end         uint64
	readable, writable bool
}

// parseMapping takes a line such as "7f00-7f20 rw-p ...".
func parseMapping(line []byte) (m mapping) {
	start, line, _ := bytes.Cut(line, []byte("-"))
	end, rights, _ := bytes.Cut(line, []byte(" "))
	m.start, _ = strconv.ParseUint(string(start), 16, 64)
	m.end, _ = strconv.ParseUint(string(end), 16, 64)
	m.readable, m.writable = bytes.HasPrefix(rights, []byte("r")), bytes.HasPrefix(rights, []byte("rw"))
	return m
}
