package contender

import "github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"

// runPlain is Run for a contender that has one peer, and a loop of n iterations for each role.
// Its ends meet with two round trips: one wakes them, and one finds them polling.
func (l *ledger) runPlain(p harness.Pass, m *harness.Meter, loop func(role harness.Role, n int64) error) (harness.Tally, error) {
	l.begin(p)
	meet := func() error { return loop(p.Role.Greeting(), 2) }
	err := m.Time(meet, func() (err error) {
		defer m.Lap(p.Count)
		if p.Gap == 0 {
			return loop(p.Role, p.Count)
		}
		for n := p.Count; n > 0 && err == nil; n-- {
			m.Pause(p.Gap)
			err = loop(p.Role, 1)
		}
		return err
	})
	return l.tally, err
}

// play is such a loop, for a contender that moves one message at a time.
func play(role harness.Role, n int64, send, receive func() error) (err error) {
	first, second := receive, send
	if role.SendsFirst() {
		first, second = send, receive
	}
	for ; n > 0 && err == nil; n-- {
		err = first()
		if err == nil && (role == harness.Ping || role == harness.Pong) {
			err = second()
		}
	}
	return err
}
