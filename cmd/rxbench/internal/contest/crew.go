package contest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/spawn"
)

const (
	// Patience is how long a step may take. It is well above MaxPassTime.
	Patience = 30 * time.Second
	// MaxPassTime is the longest pass that can be asked for.
	MaxPassTime = 2 * time.Second
	// turn is the least time for each further peer. Peers may share a core, and
	// a shorter pass would time little but the wait for it.
	turn      = 40 * time.Millisecond
	coldCount = 512
	coldBytes = 32 << 20
	maxRuns   = 100
	maxCount  = 1 << 30
)

// Sample is the outcome of one pass. A round trip counts as two messages.
// Of ucx_perftest only the first three fields are known.
type Sample struct {
	Messages     int     `json:"messages"`
	Nanos        float64 `json:"ns_per_message"`
	MiBPerSecond float64 `json:"mib_per_second"`
	HubCPU       float64 `json:"receiver_cpu_ns_per_message"`
	PeerCPU      float64 `json:"sender_cpu_ns_per_message"`
	Allocs       float64 `json:"allocs_per_message"`
	Resident     int64   `json:"receiver_resident_bytes"`
	PoolPeak     int64   `json:"pool_peak_resident_bytes"`
	Lost         int64   `json:"lost"` // warm-up included
}

// Crew is a set of processes that run Play. It serves one Placement, since a
// process cannot be given its CPUs back.
type Crew struct {
	// Args make this program call Play.
	Args []string
	// CPUs has at least two: the hub's, and then those that the peers share.
	CPUs    []int
	players []*spawn.Child
}

// Pass opens e, warms it up, times it for about d and closes it. After an
// error the crew is only good for Close.
func (c *Crew) Pass(ctx context.Context, e Entry, d time.Duration) (Sample, error) {
	if err := c.open(ctx, e); err != nil {
		return Sample{}, err
	}
	d = max(d, time.Duration(e.Peers()-1)*turn)
	// The first run touches UCX's segments and the buffers, and its time says
	// nothing. Later ones grow to the count that takes d. A stall can make that
	// count far too low, so it comes from the best pace so far.
	n := max(min(coldCount, coldBytes/e.Size), e.Backlog)
	pace, sized := math.Inf(1), false
	for run := range maxRuns {
		replies, err := c.ask(ctx, e, func(int) order { return order{Verb: doRun, N: n} })
		if err != nil {
			return Sample{}, err
		}
		elapsed := replies[Hub].Elapsed
		if sized && elapsed >= d/3 {
			_, err = c.ask(ctx, e, func(int) order { return order{Verb: doClose} })
			return sampleOf(e, n, replies), err
		}
		pace = min(pace, float64(elapsed)/float64(n))
		goal := d / 4
		if sized = run > 0 && elapsed >= d/8; sized {
			goal = d
		}
		n = int(min(max(float64(goal)/pace, float64(e.Backlog), 4), maxCount))
	}
	return Sample{}, fmt.Errorf("none of %d runs took about %s; try a quieter machine or a longer --time", maxRuns, d)
}

func (c *Crew) open(ctx context.Context, e Entry) error {
	for len(c.players) <= e.Peers() {
		child, err := spawn.Start(c.Args...)
		if err != nil {
			return fmt.Errorf("start a process: %w", err)
		}
		c.players = append(c.players, child)
	}
	opened, err := c.ask(ctx, e, func(seat int) order {
		cpu := c.CPUs[0]
		if seat != Hub && e.Placement != OneCore {
			cpu = c.CPUs[1+(seat-1)%(len(c.CPUs)-1)]
		}
		return order{Verb: doOpen, Entry: e, Seat: seat, CPU: cpu}
	})
	if err != nil {
		return err
	}
	var addresses [][]byte
	for _, r := range opened {
		addresses = append(addresses, r.Address)
	}
	_, err = c.ask(ctx, e, func(seat int) order {
		if seat == Hub {
			return order{Verb: doConnect, Addresses: addresses[1:]}
		}
		return order{Verb: doConnect, Addresses: addresses[:1]}
	})
	return err
}

// ask gives each of e's players an order, and returns at the first failure,
// since the others may then wait for ever.
func (c *Crew) ask(ctx context.Context, e Entry, orderFor func(seat int) order) ([]reply, error) {
	replies := make([]reply, 1+e.Peers())
	done := make(chan error, len(replies))
	for seat := range replies {
		conn, o, r := c.players[seat].Conn, orderFor(seat), &replies[seat]
		go func() {
			err := cmp.Or(conn.SetDeadline(time.Now().Add(Patience)), json.NewEncoder(conn).Encode(o))
			if err = cmp.Or(err, json.NewDecoder(conn).Decode(r)); err != nil {
				err = fmt.Errorf("process %d died or hangs: %w", seat, err)
			} else if r.Err != "" {
				err = fmt.Errorf("process %d: %s", seat, r.Err)
			}
			done <- err
		}()
	}
	for range replies {
		select {
		case err := <-done:
			if err != nil {
				return nil, err
			}
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return replies, nil
}

func sampleOf(e Entry, n int, replies []reply) Sample {
	hub := replies[Hub]
	s := Sample{Messages: n * e.Peers(), Resident: hub.Resident, PoolPeak: hub.PoolPeak, Lost: hub.Lost}
	if e.Test == PingPong {
		s.Messages *= 2
	}
	count := float64(s.Messages)
	bytes := count * float64(e.Size)
	if e.Dist != "" {
		bytes = float64(hub.Bytes)
	}
	s.Nanos, s.HubCPU = float64(hub.Elapsed)/count, float64(hub.CPU)/count
	s.MiBPerSecond = bytes / (1 << 20) / hub.Elapsed.Seconds()
	s.Allocs = float64(hub.Allocs) / count
	for _, peer := range replies[1:] {
		s.PeerCPU += float64(peer.CPU) / count
		s.Allocs += float64(peer.Allocs) / count
	}
	return s
}

// Close ends the processes, all at once.
func (c *Crew) Close() (err error) {
	done := make(chan error, len(c.players))
	for _, p := range c.players {
		go func() { done <- errors.Join(p.Conn.Close(), p.Wait()) }()
	}
	for range c.players {
		err = cmp.Or(err, <-done)
	}
	c.players = nil
	return err
}
