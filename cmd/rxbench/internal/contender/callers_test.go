package contender

import (
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCallersShareTheCallsAndRunAtOnce(t *testing.T) {
	var all sync.WaitGroup
	shares := make(chan int64, 3)
	c := startCallers(3, func(n int64) error {
		all.Done()
		all.Wait()
		shares <- n
		return nil
	})
	defer c.stop()
	for total, want := range map[int64][]int64{2: {1, 1}, 12: {4, 4, 4}, 14: {4, 5, 5}} {
		all.Add(len(want))
		require.NoError(t, c.call(total))
		var got []int64
		for len(shares) > 0 {
			got = append(got, <-shares)
		}
		assert.ElementsMatch(t, want, got, "%d calls", total)
	}
}

func TestCallersReportOneFailure(t *testing.T) {
	failure := errors.New("the peer has gone")
	c := startCallers(3, func(n int64) error { return map[int64]error{2: failure}[n] })
	defer c.stop()
	assert.ErrorIs(t, c.call(4), failure)
}
