package testpeer

import (
	"flag"
	"os"
	"time"
)

// Full reports whether this is the long run, which scripts/test --full makes one
// test at a time. Only there do tests have all their rounds, and only there does
// a time or a share of a core say anything about the library.
func Full() bool { return os.Getenv("UCXRX_TEST_FULL") != "" }

// Scaled is full in the long run, and otherwise quick.
func Scaled[T any](quick, full T) T {
	if Full() {
		return full
	}
	return quick
}

// Rounds is n in the long run, and otherwise a twentieth of it.
func Rounds(n int) int { return Scaled(max(n/20, 2), n) }

// Patience bounds a wait that should end at once, generously for a busy machine.
var Patience = Slowed(time.Minute)

// Promised is a time limit that the library promises. Beside other tests, all
// that can be asked is that the wait ends.
func Promised(d time.Duration) time.Duration { return Scaled(Patience, Slowed(d)) }

// Slack is what a machine that runs one test may add to a promised time.
const Slack = time.Second

// Slowed is d, stretched on RDMA, where the device may be emulated.
func Slowed(d time.Duration) time.Duration {
	if OnRDMA() {
		return 10 * d
	}
	return d
}

var (
	soakTime = flag.Duration("soak.time", 2*time.Second, "length of a soak test, shared by the transports")
	// SoakSeed is that of the soak tests' choices.
	SoakSeed = flag.Uint64("soak.seed", 1, "seed of the soak tests")
)

// SoakParts are a fifth of one transport's soak, after which it has settled, and the rest.
func SoakParts(transports []string) []time.Duration {
	fifth := *soakTime / 5 / time.Duration(len(transports))
	return []time.Duration{fifth, 4 * fifth}
}
