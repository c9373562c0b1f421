package harness

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// counts are those of the passes in a series whose iterations all take the same time.
func counts(limit Limit, each, gap time.Duration) (list []int64) {
	p := pacer{longest: 100 * time.Millisecond}
	for len(list) < 100 {
		n := p.next(limit, p.seen, time.Duration(p.seen)*(each+gap), gap)
		if n == 0 {
			break
		}
		list, p.seen, p.pace = append(list, n), p.seen+n, float64(each)
	}
	return list
}

func TestPassesGrowUntilTheyAreLongEnough(t *testing.T) {
	const ms = time.Millisecond
	assert.Empty(t, counts(Limit{}, ms, 0))
	assert.Equal(t, []int64{1, 17, 100, 100, 32}, counts(Limit{Count: 250}, ms, 0), "a count is met exactly")
	assert.Equal(t, []int64{1, 17, 42}, counts(Limit{Count: unlimited, Time: 60 * ms}, ms, 0), "a time")
	assert.Equal(t, []int64{1, 5}, counts(Limit{Count: unlimited, Time: 60 * ms}, ms, 9*ms), "gaps count")
	assert.Equal(t, []int64{1, 9}, counts(Limit{Count: 10, Time: time.Hour}, ms, 0), "a count before the time")
	assert.Equal(t, []int64{1, 1, 1, 1}, counts(Limit{Count: unlimited, Time: ms, AtLeast: 4}, time.Second, 0), "a minimum after it")
}
