package bench

import (
	"fmt"
	"runtime"
)

// Tally is what one end counted in one pass. Only messages with a payload
// under test count, and a resent one counts again.
type Tally struct {
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
	Lost     int64 `json:"lost"`
	Grown    int64 `json:"grown"`
	Allocs   int64 `json:"allocs"`
}

// Tallies holds both ends' counts for one pass.
type Tallies struct{ Client, Server Tally }

// Balance fails unless each message sent was received or reported lost.
func (t Tallies) Balance() error {
	if err := balance("client", t.Client, t.Server); err != nil {
		return err
	}
	return balance("server", t.Server, t.Client)
}

func balance(sender string, from, to Tally) error {
	if from.Sent != to.Received+to.Lost {
		return fmt.Errorf("the %s sent %d messages, but %d arrived and %d were reported lost",
			sender, from.Sent, to.Received, to.Lost)
	}
	return nil
}

// Allocs counts this process's Go heap allocations so far. It stops the world,
// as the cheaper runtime/metrics counter lags.
func Allocs() int64 {
	var s runtime.MemStats
	runtime.ReadMemStats(&s)
	return int64(s.Mallocs)
}
