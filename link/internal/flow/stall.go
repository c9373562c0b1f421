package flow

import "time"

// Stall measures how long a peer has moved nothing. It adds up the periods of its checks,
// and reads no clock, so that a sleep of this whole process is not held against the peer.
type Stall struct {
	moved bool
	still time.Duration
	taken uint64 // the node's count of taken messages at the last check, plus one; 0 if none waited
}

// Move notes that the peer has sent or taken something.
func (s *Stall) Move() { s.moved = true }

// Check comes once in each period, and gives how long the peer has been still.
func (s *Stall) Check(period time.Duration) time.Duration {
	s.still += period
	if s.moved {
		s.moved, s.still = false, 0
	}
	return s.still
}

// Starves reports that other peers' messages have waited since its last call, while the
// program has taken none. Taken is how many it has taken in all.
func (s *Stall) Starves(othersWait bool, taken uint64) bool {
	before := s.taken
	s.taken = 0
	if othersWait {
		s.taken = taken + 1
	}
	return othersWait && s.taken == before
}

// LeastPace is the bytes that a Pace must see.
const LeastPace = 512 << 10

// Pace is a Stall that small frames do not end, or a peer could keep what it holds by chatter.
type Pace struct {
	mark  uint64
	still time.Duration
}

// Check takes all the bytes that count so far. It gives how long the peer has been in the
// way of others without their rising by LeastPace.
func (p *Pace) Check(period time.Duration, bytes uint64, inTheWay bool) time.Duration {
	p.still += period
	if !inTheWay || bytes-p.mark >= LeastPace {
		*p = Pace{mark: bytes}
	}
	return p.still
}
