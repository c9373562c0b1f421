package wait

import "time"

const (
	defaultSpin = 200 * time.Microsecond
	// pollSlice is how long a poll may take before its caller looks at the context.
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

// Spinner decides whether a waiting goroutine polls, yields its core or sleeps.
// It is told the time, and touches nothing but itself.
type Spinner struct {
	limit    time.Duration // of silence
	adaptive bool
	misses   int  // spins in a row that found nothing
	skips    int  // waits that will not spin
	crowded  bool // the core is shared: yield at once
	hogged   bool // by a thread that does not yield

	silent                 bool
	silentSince, yieldedAt time.Duration
}

// Step is what a goroutine does after a poll.
type Step uint8

// YieldCore is to the kernel, not to Go's scheduler.
const (
	PollAgain Step = iota
	YieldCore
	GoToSleep
)

// NewSpinner takes ucp.WorkerConfig's Spin.
func NewSpinner(spin time.Duration) Spinner {
	if spin == 0 {
		return Spinner{limit: defaultSpin, adaptive: true}
	}
	return Spinner{limit: spin}
}

// Limit is the silence after which a wait sleeps, or negative if none polls.
func (s *Spinner) Limit() time.Duration { return s.limit }

// Crowded reports that another thread wants the core.
func (s *Spinner) Crowded() bool { return s.crowded }

// Allowed reports whether a wait may poll. If not, the waiter calls Skip.
func (s *Spinner) Allowed() bool { return s.skips == 0 && s.limit > 0 }

// Skip counts a wait that goes to sleep at t, without polling.
func (s *Spinner) Skip(t time.Duration) { s.skips, s.silentSince = max(s.skips-1, 0), t }

// Slice is how long the next poll may take.
func (s *Spinner) Slice() time.Duration {
	if s.crowded {
		return 0
	}
	return max(min(pollSlice, s.limit), 0)
}

// Restart begins to count the silence anew.
func (s *Spinner) Restart() { s.silent = false }

// Succeed ends a spin that got what it waited for.
func (s *Spinner) Succeed() { s.silent, s.misses = false, 0 }

// AfterSilence follows a poll of this length, which ended at t and found nothing.
func (s *Spinner) AfterSilence(t, length time.Duration) Step {
	if !s.silent {
		s.silent, s.silentSince, s.yieldedAt = true, t-length, t-length
	}
	switch {
	case t-s.silentSince >= s.limit:
		s.fail(1)
		return GoToSleep
	case s.crowded || t-s.yieldedAt >= pollSlice:
		s.yieldedAt = t
		return YieldCore
	}
	return PollAgain
}

// AfterYield sleeps beside a hog, from which a sleeper gets the core back sooner.
func (s *Spinner) AfterYield(took time.Duration) Step {
	s.crowded, s.hogged = took > sharedCore, took > hoggedCore
	if s.hogged && s.adaptive {
		s.fail(freeMisses)
		return GoToSleep
	}
	return PollAgain
}

// AfterSleep learns from traffic that came at t, with nobody polling, whether
// a spin would have paid.
func (s *Spinner) AfterSleep(t time.Duration) {
	switch waited := t - s.silentSince; {
	case !s.adaptive || s.hogged:
	case waited < s.limit:
		s.skips = 0
	case waited > sparse*s.limit && s.misses > 1 && s.misses < freeMisses+maxMisses:
		s.fail(freeMisses + maxMisses)
	}
}

func (s *Spinner) fail(weight int) {
	s.silent = false
	s.misses = min(s.misses+weight, freeMisses+maxMisses)
	if s.adaptive && s.misses > freeMisses {
		s.skips = 1 << (s.misses - freeMisses)
	}
}
