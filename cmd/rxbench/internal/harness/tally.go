package harness

import (
	"fmt"
	"time"
)

// Tally is what one end found in one pass. A contender fills in what it knows,
// and the harness adds the costs. A resent message counts again.
type Tally struct {
	Sent     int64         `json:"sent"`
	Received int64         `json:"received"`
	Lost     int64         `json:"lost"`
	Grown    int64         `json:"grown"`
	Allocs   int64         `json:"allocs"`
	CPU      time.Duration `json:"cpu_ns,omitempty"`
	Growth   int64         `json:"growth,omitempty"` // of resident memory since Connect, at its peak

	Bytes      int64    `json:"-"` // received
	PoolPeak   int64    `json:"-"` // resident bytes
	Transports []string `json:"-"` // final once traffic has flowed
}

// tallies holds the leader's tally of a pass, and the sum of its peers'.
type tallies struct{ leader, peers Tally }

func (t *tallies) addPeer(r report) {
	t.peers.Sent += r.Tally.Sent
	t.peers.Received += r.Tally.Received
	t.peers.Lost += r.Tally.Lost
	t.peers.Grown += r.Tally.Grown
	t.peers.Allocs += r.Tally.Allocs
	t.peers.Growth += r.Tally.Growth
	t.peers.CPU += r.Tally.CPU
	t.peers.Transports = r.Transports
}

// balance fails unless each message sent was received or reported lost.
func (t *tallies) balance() error {
	const format = "the %s sent %d messages, but %d arrived and %d were reported lost"
	switch l, p := t.leader, t.peers; {
	case l.Sent != p.Received+p.Lost:
		return fmt.Errorf(format, "client", l.Sent, p.Received, p.Lost)
	case p.Sent != l.Received+l.Lost:
		return fmt.Errorf(format, "server", p.Sent, l.Received, l.Lost)
	}
	return nil
}
