package wait

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhenAnAbsenceIsExpectedToBeShort(t *testing.T) {
	const short, interrupted, long = time.Microsecond, 50 * time.Microsecond, time.Millisecond
	for name, c := range map[string]struct {
		last []time.Duration
		want bool
	}{
		"nothing known":          {nil, false},
		"a quick handler":        {[]time.Duration{long, short}, true},
		"interrupted twice":      {[]time.Duration{short, interrupted, interrupted}, true},
		"a slower handler":       {[]time.Duration{short, interrupted, interrupted, interrupted}, false},
		"a handler that blocked": {[]time.Duration{short, long}, false},
	} {
		var a Absence
		for _, length := range c.last {
			a.learn(length)
		}
		require.Equal(t, c.want, a.Short(), name)
	}
}
