package link_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

// AdoptPeer makes the node's only peer the one that other methods use.
func (r *remote) AdoptPeer(_ bool, transports *[]string) error {
	peers := r.node.Load().Peers()
	if len(peers) != 1 {
		return fmt.Errorf("the node has %d peers", len(peers))
	}
	r.peer.Store(peers[0])
	*transports = peers[0].Transports()
	return nil
}

// AwaitPeerGone fails if the peer ends in any other way.
func (r *remote) AwaitPeerGone(bool, *bool) error {
	p := r.peer.Load()
	if <-p.Done(); !errors.Is(p.Err(), ucp.ErrPeerGone) {
		return fmt.Errorf("the peer ended with: %w", p.Err())
	}
	return nil
}

func TestTwoHostsAndAPulledCable(t *testing.T) {
	t.Parallel()
	// The kernel's unanswered probes, and some more for a busy machine.
	limit := tp.Promised(14 * time.Second)
	type cut struct {
		busy  bool
		setup Setup
	}
	for name, c := range map[string]cut{
		"idle": {}, "calling": {busy: true},
		"calling under the program's TLS": {true, Setup{TLS: tlsOfProgram}},
		"calling beneath a wrapper":       {true, Setup{Transport: "conn"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hosts, busy := tp.Hosts(t), c.busy
			var ends [2]*tp.Process
			for i, h := range hosts {
				ends[i] = startChild(t, c.setup, h.Enter()...).Process
			}
			server, client := ends[0], ends[1]
			tp.Call[bool](client, "Dial", tp.Call[string](server, "Listen", hosts[0].IP+":0"))
			tp.Go(server, "Echo", true, new(bool))
			job := Job{N: 20, Sizes: []int{0, 8, 5000, 70 * kib, 4 * mib}, Calls: true}
			require.Equal(t, job.N, tp.Call[int](client, "Run", job))
			for _, end := range ends {
				require.Equal(t, "tcp", tp.Call[[]string](end, "AdoptPeer", true)[0])
			}

			var calls <-chan error
			if job.N = -1; busy {
				calls = tp.Go(client, "Run", job, new(int))
				time.Sleep(100 * time.Millisecond)
			}
			pulled := time.Now()
			hosts[1].PullCable(t)
			for _, end := range ends {
				require.NoError(t, tp.Await(t, tp.Go(end, "AwaitPeerGone", true, new(bool))))
			}
			if busy {
				require.ErrorContains(t, tp.Await(t, calls), ucp.ErrPeerGone.Error())
			}
			require.Less(t, time.Since(pulled), limit)
		})
	}
}
