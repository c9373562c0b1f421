package wait

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const µs = time.Microsecond

func TestStepsOfOneSpin(t *testing.T) {
	type poll struct {
		at, length time.Duration
		want       Step
	}
	for name, c := range map[string]struct {
		spin, lastYield time.Duration
		polls           []poll
	}{
		"whole slices": {polls: []poll{{20 * µs, 20 * µs, YieldCore}, {199 * µs, 20 * µs, YieldCore}, {200 * µs, 20 * µs, GoToSleep}}},
		"short polls":  {polls: []poll{{1 * µs, 0, PollAgain}, {20 * µs, 0, PollAgain}, {21 * µs, 0, YieldCore}, {22 * µs, 0, PollAgain}}},
		"shared core":  {lastYield: 2 * µs, polls: []poll{{1 * µs, 0, YieldCore}, {2 * µs, 0, YieldCore}}},
		"short Spin":   {spin: 5 * µs, polls: []poll{{5 * µs, 5 * µs, GoToSleep}}},
		"endless Spin": {spin: 1<<63 - 1, polls: []poll{{time.Second, 0, PollAgain}, {time.Hour, 0, YieldCore}}},
	} {
		s := NewSpinner(c.spin)
		s.AfterYield(c.lastYield)
		for _, p := range c.polls {
			require.Equal(t, p.want, s.AfterSilence(p.at, p.length), "%s, at %v", name, p.at)
		}
	}
}

// pattern plays waits whose traffic comes after each gap, and says which of them spin.
func pattern(s Spinner, gaps ...time.Duration) (spun string) {
	t := time.Second
	for _, gap := range gaps {
		switch {
		case !s.Allowed():
			spun += "-"
			s.Skip(t)
			s.AfterSleep(t + gap)
		case gap < s.limit:
			spun += "s"
			s.Succeed()
		default:
			spun += "s"
			s.AfterSilence(t+s.limit, s.limit)
			s.AfterSleep(t + gap)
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
		require.Equal(t, c.want, pattern(NewSpinner(c.spin), c.gaps...), name)
	}
}

func TestAHogStopsOnlyTheDefaultSpin(t *testing.T) {
	asked, byDefault := NewSpinner(time.Second), NewSpinner(0)
	for range 2 {
		require.Equal(t, PollAgain, asked.AfterYield(3*time.Millisecond))
		require.Equal(t, GoToSleep, byDefault.AfterYield(3*time.Millisecond))
	}
	require.Equal(t, "ss", pattern(asked, µs, µs))
	require.Equal(t, "--", pattern(byDefault, µs, µs))
}
