package link

import (
	"encoding/binary"
	"math/rand/v2"
)

// UCX does not say how much of a message has arrived. So a large frame's buffer
// gets marks, and a slow sender shows by overwriting them.

const (
	leastMarkStep = 64 << 10
	mostMarks     = 4096
)

var mark = rand.Uint64()

type marks struct{ step, count, left int }

func (f *frame) setMarks(size int) {
	m := &f.marks
	m.step = max(leastMarkStep, size/mostMarks)
	m.count = (size - 8) / m.step
	m.left = m.count
	for i := range m.count {
		binary.NativeEndian.PutUint64(f.mem[(i+1)*m.step:], mark)
	}
}

// hasFilled reports whether marks have gone since the last call.
func (f *frame) hasFilled() bool {
	m := &f.marks
	before := m.left
	m.left = 0
	for i := range m.count {
		if binary.NativeEndian.Uint64(f.mem[(i+1)*m.step:]) == mark {
			m.left++
		}
	}
	return m.left < before
}
