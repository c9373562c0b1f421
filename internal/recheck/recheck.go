// Package recheck has the timer of a check that repeats only while there is something to watch.
package recheck

import "time"

// Timer runs a method of its owner, whose lock guards it. The zero Timer is ready, and
// only its first Schedule allocates.
type Timer[T any] struct {
	timer     *time.Timer
	scheduled bool
}

// Schedule has check run after the delay. Every call must pass the same check and owner.
// They come apart because a method value would be allocated at each call.
func (t *Timer[T]) Schedule(delay time.Duration, check func(*T), owner *T) {
	t.scheduled = true
	if t.timer == nil {
		t.timer = time.AfterFunc(delay, func() { check(owner) })
	} else {
		t.timer.Reset(delay)
	}
}

// Scheduled is true from Schedule until Done, and so also while the check waits for the lock.
func (t *Timer[T]) Scheduled() bool { return t.scheduled }

// Done is the check's way to say that it has run.
func (t *Timer[T]) Done() { t.scheduled = false }

// Stop is for an owner that has ended. A check that has begun may still get the lock afterwards.
func (t *Timer[T]) Stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}
