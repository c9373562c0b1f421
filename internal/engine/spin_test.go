package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const µs = time.Microsecond

func TestStepsOfOneSpin(t *testing.T) {
	type poll struct {
		at, length time.Duration
		want       step
	}
	for name, c := range map[string]struct {
		spin, lastYield time.Duration
		polls           []poll
	}{
		"whole slices": {polls: []poll{{20 * µs, 20 * µs, yieldCore}, {199 * µs, 20 * µs, yieldCore}, {200 * µs, 20 * µs, goToSleep}}},
		"short polls":  {polls: []poll{{1 * µs, 0, pollAgain}, {20 * µs, 0, pollAgain}, {21 * µs, 0, yieldCore}, {22 * µs, 0, pollAgain}}},
		"shared core":  {lastYield: 2 * µs, polls: []poll{{1 * µs, 0, yieldCore}, {2 * µs, 0, yieldCore}}},
		"short Spin":   {spin: 5 * µs, polls: []poll{{5 * µs, 5 * µs, goToSleep}}},
		"endless Spin": {spin: 1<<63 - 1, polls: []poll{{time.Second, 0, pollAgain}, {time.Hour, 0, yieldCore}}},
	} {
		s := newSpinner(c.spin)
		s.afterYield(c.lastYield)
		for _, p := range c.polls {
			require.Equal(t, p.want, s.afterSilence(p.at, p.length), "%s, at %v", name, p.at)
		}
	}
}

// pattern plays waits whose traffic comes after each gap, and says which of them spin.
func pattern(s spinner, gaps ...time.Duration) (spun string) {
	t := time.Second
	for _, gap := range gaps {
		switch {
		case !s.allowed():
			spun += "-"
			s.skip(t)
			s.afterSleep(t + gap)
		case gap < s.limit:
			spun += "s"
			s.succeed()
		default:
			spun += "s"
			s.afterSilence(t+s.limit, s.limit)
			s.afterSleep(t + gap)
		}
		t += gap
	}
	return spun
}

func TestWhichWaitsSpin(t *testing.T) {
	const short, middling, long = 10 * µs, 300 * µs, time.Millisecond
	for name, c := range map[string]struct {
		spin time.Duration
		gaps []time.Duration
		want string
	}{
		"dense traffic":         {0, []time.Duration{short, short, short}, "sss"},
		"bursts":                {0, []time.Duration{long, short, long, short, long, short}, "ssssss"},
		"sparse traffic":        {0, []time.Duration{long, long, long, long, long}, "ss---"},
		"sparse, and then not":  {0, []time.Duration{long, long, long, short, short}, "ss--s"},
		"just out of reach":     {0, []time.Duration{middling, middling, middling, middling, middling, middling, middling, middling}, "ssss--s-"},
		"a Spin that was asked": {50 * µs, []time.Duration{long, long, long, long, long}, "sssss"},
		"no Spin":               {-1, []time.Duration{short, short}, "--"},
	} {
		require.Equal(t, c.want, pattern(newSpinner(c.spin), c.gaps...), name)
	}
}

func TestAHogStopsOnlyTheDefaultSpin(t *testing.T) {
	asked, byDefault := newSpinner(time.Second), newSpinner(0)
	for range 2 {
		require.Equal(t, pollAgain, asked.afterYield(3*time.Millisecond))
		require.Equal(t, goToSleep, byDefault.afterYield(3*time.Millisecond))
	}
	require.Equal(t, "ss", pattern(asked, µs, µs))
	require.Equal(t, "--", pattern(byDefault, µs, µs))
}
