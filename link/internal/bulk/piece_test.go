package bulk

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

// Over RDMA, only a piece of one extent goes without a copy.
func TestLargeExtentsGetPiecesOfTheirOwn(t *testing.T) {
	const large = 64 << 10
	for aloneFrom, want := range map[int][]int{math.MaxInt: {pieceSize, 2*large + 31}, large: {20, large, large, pieceSize, 11}} {
		tr := &Transfer{bytes: make([]byte, 2*pieceSize), left: []Extent{{Len: 10}, {Len: 10}, {Len: large}, {Len: large}, {Len: pieceSize + 1}, {Len: 10}}}
		var sizes []int
		for p := new(piece); len(tr.left) > 0; sizes = append(sizes, p.size) {
			p.cut(tr, nil, aloneFrom)
		}
		require.Equal(t, want, sizes)
	}
}
