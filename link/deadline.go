package link

import (
	"context"
	"math"
	"time"
)

// timeout is the time that a call has left, as it travels: nanoseconds in a
// float32, which fits a frame's value, and is within a millionth at any length.
// Two hosts need not agree on the time of day. No timeout is 0.
type timeout uint32

// longestTimeout is 73 years, which can be added to any time.
const longestTimeout = 1 << 61

// newTimeout rounds up, so that a handler never gives up before its caller.
func newTimeout(left time.Duration) timeout {
	return timeout(math.Float32bits(float32(min(max(left, 1), longestTimeout))) + 1)
}

func (t timeout) duration() time.Duration {
	left := math.Float32frombits(uint32(t))
	if left >= 0 && left < longestTimeout {
		return time.Duration(left)
	}
	return longestTimeout // also for what is no number
}

// hasDeadline is false for a message, whose call is nil.
func hasDeadline(c *call) bool { return c != nil && !c.of.deadline.IsZero() }

func timeoutOf(c *call) timeout { return newTimeout(time.Until(c.of.deadline)) }

// expect notes the timeout of the next call.
// It mostly reads one clock, where time.Now would read two.
func (r *requests) expect(t timeout) {
	elapsed := time.Since(r.recent)
	if elapsed > time.Second {
		r.recent, elapsed = time.Now(), 0
	}
	r.deadline = r.recent.Add(elapsed + t.duration())
}

func hasPassed(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

// expired is ctx.Err, without waiting for ctx's timer: whoever was given the
// deadline, such as a socket or a peer, may notice first.
func expired(ctx context.Context) error {
	err := ctx.Err()
	if deadline, ok := ctx.Deadline(); err == nil && ok && hasPassed(deadline) {
		return context.DeadlineExceeded
	}
	return err
}
