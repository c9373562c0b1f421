package testpeer

import (
	"bytes"
	"math/rand/v2"
	"sync"

	"github.com/ucxrx/ucxrx/ucp"
)

// noise has a prime length, so that no misplaced page or segment looks right.
var noise = sync.OnceValue(func() []byte {
	p := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // never fails
	return p
})

// walk pairs each part of p with the bytes that belong there.
func walk(tag ucp.Tag, p []byte, visit func(part, want []byte) bool) bool {
	want := noise()[(uint64(tag)*7919+uint64(len(p)))%uint64(len(noise())):]
	for len(p) > 0 {
		n := min(len(p), len(want))
		if !visit(p[:n], want[:n]) {
			return false
		}
		p, want = p[n:], noise()
	}
	return true
}

// Fill writes the content that a message of this tag and size must have.
func Fill(tag ucp.Tag, p []byte) []byte {
	walk(tag, p, func(part, want []byte) bool { return copy(part, want) > 0 })
	return p
}

// Intact checks every byte against Fill.
func Intact(tag ucp.Tag, p []byte) bool { return walk(tag, p, bytes.Equal) }

// Split cuts p at random places into n parts, some of them empty, each in memory of its own.
func Split(random *rand.Rand, p []byte, n int) (parts [][]byte) {
	for ; n > 1; n-- {
		size := random.IntN(min(2*len(p)/n, len(p)) + 1)
		parts, p = append(parts, bytes.Clone(p[:size])), p[size:]
	}
	return append(parts, bytes.Clone(p))
}

// Msg describes a message whose content is Fill's.
type Msg = ucp.Info

// Series is n messages with rising tags, whose sizes go round sizes.
func Series(first ucp.Tag, n int, sizes ...int) []Msg {
	msgs := make([]Msg, n)
	for i := range msgs {
		msgs[i] = Msg{Tag: first + ucp.Tag(i), Size: sizes[i%len(sizes)]}
	}
	return msgs
}
