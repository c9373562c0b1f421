package ucx

// #include "ucx.h"
import "C"

import "unsafe"

// Spans is the memory of one message, in order. All of it must be mapped or pinned.
type Spans C.rx_spans

// Spans are for the op's next SendPacked, SendSpans or Recv.
func (o *Op) Spans() *Spans { return (*Spans)(&o.spans) }

func (s *Spans) c() *C.rx_spans { return (*C.rx_spans)(s) }

// Reset makes room for count spans, and reports whether there was memory for that.
func (s *Spans) Reset(count int) bool {
	s.count, s.size, s.at, s.start = 0, 0, 0, 0
	s.list, s.pinned = &s.few[0], nil
	if count <= len(s.few) {
		return true
	}
	ok := C.rx_spans_allocate(s.c(), C.size_t(count))
	s.list = s.many
	return bool(ok)
}

// Add extends the last span if p follows it in memory.
func (s *Spans) Add(p []byte) {
	next := C.rx_span{address: cAddress(p), length: C.size_t(len(p))}
	list := unsafe.Slice(s.list, s.count)
	s.size += next.length
	switch last := len(list) - 1; {
	case len(p) == 0:
	case last >= 0 && list[last].address+list[last].length == next.address:
		list[last].length += next.length
	default:
		s.count++
		unsafe.Slice(s.list, s.count)[last+1] = next
	}
}

// LieIn spares UCX the search for a registration of the spans.
func (s *Spans) LieIn(p Pinned) { s.pinned = p.handle }

// Count is how many spans there are.
func (s *Spans) Count() int { return int(s.count) }

// Size is how many bytes they have.
func (s *Spans) Size() int { return int(s.size) }

// MoveTo copies the bytes of a packed send to p, and has it read them there. It does
// so in Go: on AMD, glibc's copy is many times slower if it shifts bytes by a few within a page.
func (s *Spans) MoveTo(p []byte) {
	at := 0
	for _, span := range unsafe.Slice(s.list, s.count) {
		at += copy(p[at:], goBytes(*(**C.char)(unsafe.Pointer(&span.address)), int(span.length)))
	}
	s.Replace(p[:s.size])
}

// Replace has a packed send read p, which holds the same bytes.
func (s *Spans) Replace(p []byte) {
	s.Reset(1)
	s.Add(p)
}

// Drop takes the memory away. A packed receive then discards what comes. A packed
// send would send what its segments happen to hold, so Disconnect must follow.
func (s *Spans) Drop() {
	s.count = 0
	if s.many != nil {
		C.rx_spans_free(s.c())
	}
}
