package socket

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// crowdTime is how long nobody polls once there has been a crowd.
	crowdTime = 10 * time.Millisecond
	// mostInTurn sockets are polled in turn by a node's group. More make a crowd, for which
	// one call of epoll is cheaper.
	mostInTurn = 3
)

// seats bounds the goroutines of this process that each poll a socket for themselves. A poller
// keeps its thread, so many of them would take their round trips one after another.
// In a crowd it is faster, and fairer, for all to sleep while the loop watches.
var seats seatCount

type seatCount struct {
	taken, procs atomic.Int32
	crowdedUntil atomic.Int64
}

// recount follows GOMAXPROCS, which may change.
func (s *seatCount) recount() { s.procs.Store(int32(runtime.GOMAXPROCS(0))) }

// oneProc reports that no other goroutine runs unless a poller yields.
func (s *seatCount) oneProc() bool { return s.procs.Load() == 1 }

// take leaves half of the threads for other work.
func (s *seatCount) take(now time.Duration) bool {
	if s.crowded(now) {
		return false
	}
	if s.taken.Add(1) <= max(s.procs.Load()/2, 1) {
		return true
	}
	s.leave()
	s.noteCrowd(now)
	return false
}

func (s *seatCount) crowded(now time.Duration) bool { return int64(now) < s.crowdedUntil.Load() }

func (s *seatCount) noteCrowd(now time.Duration) { s.crowdedUntil.Store(int64(now + crowdTime)) }

func (s *seatCount) leave() { s.taken.Add(-1) }
