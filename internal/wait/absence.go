package wait

import "time"

const (
	// A goroutine that stays away this long is worth the system calls of
	// handing its polling over, if others are asleep.
	longAbsence = 20 * time.Microsecond
	// An interrupt can make any absence as long as this. Heeding each would keep a
	// busy worker watched by the loop, which adds a third to a call over TCP.
	hiccup = 200 * time.Microsecond
	// fullTrust follows a short absence.
	fullTrust = 3
)

// Absence predicts, from the last times, whether a goroutine that stops polling
// will soon be back.
type Absence struct {
	since time.Duration // or zero
	trust int           // how many long absences it would take to expect another
}

// Short is the prediction.
func (a *Absence) Short() bool { return a.trust > 0 }

// Begin is for a goroutine that stops polling.
func (a *Absence) Begin() { a.since = Now() }

// End is for one that comes to poll.
func (a *Absence) End() {
	if a.since != 0 {
		a.learn(Now() - a.since)
		a.since = 0
	}
}

func (a *Absence) learn(length time.Duration) {
	switch {
	case length < longAbsence:
		a.trust = fullTrust
	case length < hiccup:
		a.trust = max(a.trust-1, 0)
	default:
		a.trust = 0
	}
}

var epoch = time.Now()

// Now is the time since the process began. It reads one clock, where time.Now reads two.
func Now() time.Duration { return time.Since(epoch) }
