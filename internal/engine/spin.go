package engine

import "time"

const (
	defaultSpin = 200 * time.Microsecond
	// pollSlice is how long one call into C polls before Go looks at the context.
	pollSlice = 20 * time.Microsecond
	// A yield that takes longer than sharedCore ran another thread, most likely
	// the peer. One that takes longer than hoggedCore ran one that does not yield.
	sharedCore = 1500 * time.Nanosecond
	hoggedCore = time.Millisecond
	// After freeMisses spins in a row that found nothing, more and more waits,
	// up to 1<<maxMisses, sleep at once.
	freeMisses = 3
	maxMisses  = 8
	// Traffic is sparse if it comes this many spins' lengths into a wait.
	sparse = 4
)

// spinner decides whether a waiting goroutine polls, yields its core or sleeps.
// It is told the time, and touches nothing but itself.
type spinner struct {
	limit    time.Duration // of silence
	adaptive bool
	misses   int  // spins in a row that found nothing
	skips    int  // waits that will not spin
	crowded  bool // the core is shared: yield at once
	hogged   bool // by a thread that does not yield

	silent                 bool
	silentSince, yieldedAt time.Duration
}

type step uint8

const (
	pollAgain step = iota
	yieldCore
	goToSleep
)

// newSpinner takes ucp.WorkerConfig's Spin.
func newSpinner(spin time.Duration) spinner {
	if spin == 0 {
		return spinner{limit: defaultSpin, adaptive: true}
	}
	return spinner{limit: spin}
}

// allowed reports whether a wait may poll. If not, the waiter calls skip.
func (s *spinner) allowed() bool { return s.skips == 0 && s.limit > 0 }

// skip counts a wait that goes to sleep at t, without polling.
func (s *spinner) skip(t time.Duration) { s.skips, s.silentSince = max(s.skips-1, 0), t }

// slice is how long the next poll may take.
func (s *spinner) slice() time.Duration {
	if s.crowded {
		return 0
	}
	return max(min(pollSlice, s.limit), 0)
}

// restart begins to count the silence anew.
func (s *spinner) restart() { s.silent = false }

// succeed ends a spin that got what it waited for.
func (s *spinner) succeed() { s.silent, s.misses = false, 0 }

// afterSilence follows a poll of this length, which ended at t and found nothing.
func (s *spinner) afterSilence(t, length time.Duration) step {
	if !s.silent {
		s.silent, s.silentSince, s.yieldedAt = true, t-length, t-length
	}
	switch {
	case t-s.silentSince >= s.limit:
		s.fail(1)
		return goToSleep
	case s.crowded || t-s.yieldedAt >= pollSlice:
		s.yieldedAt = t
		return yieldCore
	}
	return pollAgain
}

// afterYield sleeps beside a hog, from which a sleeper gets the core back sooner.
func (s *spinner) afterYield(took time.Duration) step {
	s.crowded, s.hogged = took > sharedCore, took > hoggedCore
	if s.hogged && s.adaptive {
		s.fail(freeMisses)
		return goToSleep
	}
	return pollAgain
}

// afterSleep learns from traffic that came at t, with nobody polling, whether
// a spin would have paid.
func (s *spinner) afterSleep(t time.Duration) {
	switch waited := t - s.silentSince; {
	case !s.adaptive || s.hogged:
	case waited < s.limit:
		s.skips = 0
	case waited > sparse*s.limit && s.misses > 1 && s.misses < freeMisses+maxMisses:
		s.fail(freeMisses + maxMisses)
	}
}

func (s *spinner) fail(weight int) {
	s.silent = false
	s.misses = min(s.misses+weight, freeMisses+maxMisses)
	if s.adaptive && s.misses > freeMisses {
		s.skips = 1 << (s.misses - freeMisses)
	}
}
