package contender

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPatternNamesAnyWrongByte(t *testing.T) {
	for size := range 40 {
		pattern, p := NewPattern(3, int64(size)), make([]byte, size)
		pattern.Fill(p)
		require.NoError(t, pattern.Check(p))
		for i := range p {
			p[i] ^= 0x10
			assert.ErrorContains(t, pattern.Check(p), fmt.Sprintf("byte %d of %d ", i, size))
			p[i] ^= 0x10
		}
	}
}

func TestPatternRejectsStaleAndShiftedBytes(t *testing.T) {
	p := make([]byte, 8192)
	assert.Error(t, NewPattern(0, 0).Check(p), "zeros")
	NewPattern(2, 7).Fill(p)
	assert.Error(t, NewPattern(2, 8).Check(p), "the previous message")
	assert.Error(t, NewPattern(3, 7).Check(p), "another stream")
	assert.Error(t, NewPattern(2, 7).Check(p[4096:]), "another page")
}

func TestTouchedLeavesNoPageUnwritten(t *testing.T) {
	for _, size := range []int{0, 8, 4096, 4104, 5*4096 + 100} {
		p := make([]byte, size)
		Touched(p)
		for page := range slices.Chunk(p, 4096) {
			assert.NotEqual(t, make([]byte, len(page)), page, "%d bytes", size)
		}
	}
}
