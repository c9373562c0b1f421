package harness

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSizes(t *testing.T) {
	for dist, want := range map[Dist]struct{ least, most int }{
		Constant: {1000, 1000}, Uniform: {1900, 2000}, LogNormal: {50_000, largestDraw}, Bursts: {256_000, 256_000},
	} {
		w := Pass{Dist: dist, Size: 1000, Seed: 7}
		sizes := w.Sizes(1)
		assert.Equal(t, sizes, w.Sizes(1), dist)
		assert.Equal(t, dist == Constant, slices.Equal(sizes, w.Sizes(2)), "%s for another peer", dist)
		w.Seed++
		assert.Equal(t, dist == Constant, slices.Equal(sizes, w.Sizes(1)), "%s with another seed", dist)

		slices.Sort(sizes)
		assert.InEpsilon(t, 1000, sizes[len(sizes)/2], 0.1, dist)
		assert.GreaterOrEqual(t, sizes[len(sizes)-1], want.least, dist)
		assert.LessOrEqual(t, sizes[len(sizes)-1], want.most, dist)
	}
	assert.Equal(t, largestDraw, slices.Max(Pass{Dist: Bursts, Size: 4 << 20}.Sizes(1)))
}
