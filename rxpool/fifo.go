package rxpool

// fifo is a ring of completed descriptors. The pool's mutex guards it. It grows
// to hold the pool's descriptors, and never further.
type fifo struct {
	ring    []*descriptor // its length is a power of two
	head, n int
}

func (f *fifo) at(i int) **descriptor { return &f.ring[(f.head+i)&(len(f.ring)-1)] }

func (f *fifo) push(d *descriptor) {
	if f.n == len(f.ring) {
		f.grow()
	}
	*f.at(f.n) = d
	f.n++
}

func (f *fifo) grow() {
	ring := make([]*descriptor, max(2*f.n, 32))
	for i := range f.n {
		ring[i] = *f.at(i)
	}
	f.ring, f.head = ring, 0
}

// sortLast moves the last descriptor ahead of those that were matched after it.
func (f *fifo) sortLast() {
	d := *f.at(f.n - 1)
	for i := f.n - 1; i > 0 && (*f.at(i - 1)).seq > d.seq; i-- {
		*f.at(i), *f.at(i - 1) = *f.at(i - 1), d
	}
}

func (f *fifo) first() *descriptor { return *f.at(0) }

func (f *fifo) pop() *descriptor {
	d := f.first()
	f.head++
	f.n--
	return d
}
