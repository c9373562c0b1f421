package link_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// slowConn lets the handshakes of several connections overlap.
type slowConn struct{ net.Conn }

func (c slowConn) Write(p []byte) (int, error) {
	time.Sleep(2*time.Millisecond + rand.N(4*time.Millisecond))
	return c.Conn.Write(p)
}

func dialSlowly(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	return slowConn{conn}, err
}

// Crowd dials 8 times at once, beside 8 dials that it gives up, and closes half.
func (r *remote) Crowd(addr string, _ *bool) error { return crowd(r.node.Load(), addr) }

func crowd(n *link.Node, addr string) (err error) {
	var results []<-chan error
	for i := range 8 {
		results = append(results, later(func() error {
			p, err := n.Dial(context.Background(), addr)
			if err == nil && i%2 == 0 {
				err = p.Close()
			}
			return err
		}), later(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), rand.N(100*time.Millisecond))
			defer cancel()
			if p, err := n.Dial(ctx, addr); err == nil {
				return p.Close()
			}
			return nil
		}))
	}
	for _, result := range results {
		err = errors.Join(err, <-result)
	}
	return err
}

func TestConnectionsBetweenTwoNodesEndAlone(t *testing.T) {
	t.Parallel()
	tp.NeedsFixes(t)
	everywhere(t, link.Config{Dial: dialSlowly}, func(r *rig) {
		other, addr := echoServer(r, Setup{Transport: r.transport, SlowDial: true})
		rounds := tp.Scaled(1, 8)
		for range rounds {
			back := tp.Go(other.Process, "Crowd", r.addr, new(bool))
			require.NoError(r, crowd(r.node, addr))
			r.succeeds(back)
		}
		time.Sleep(1200 * time.Millisecond) // UCX's keepalive has run twice
		tp.Eventually(r, tp.Patience, "the abandoned ones have gone", func() bool { return len(r.node.Peers()) <= 8*rounds })
		require.Len(r, r.node.Peers(), 8*rounds)
		for _, p := range r.node.Peers() {
			echoes(r, p, 8, 300*kib)
		}
	})
}

const shortStall = 200 * time.Millisecond

func ended(peers []*link.Peer) []*link.Peer {
	return slices.DeleteFunc(slices.Clone(peers), func(p *link.Peer) bool { return p.Err() == nil })
}

func TestStoppedSenderMakesWayOnlyIfNeeded(t *testing.T) {
	t.Parallel()
	stall := tp.Slowed(shortStall)
	everywhere(t, link.Config{MaxSize: mib, MaxBytes: 4 * mib, StallTime: stall}, func(r *rig) {
		filler, _ := r.client("filler")
		r.succeeds(filler.run(Job{N: 4, Sizes: []int{mib}}))
		var stopped []child
		var peers []*link.Peer
		var jobs []<-chan error
		for i := range 4 {
			c, p := r.client(fmt.Sprint(i))
			stopped, peers, jobs = append(stopped, c), append(peers, p), append(jobs, c.run(Job{N: 1, Sizes: []int{mib}}))
			tp.Eventually(r, tp.Patience, "it has asked", func() bool { return link.Asks(r.node) == i+1 })
			c.Signal(syscall.SIGSTOP)
		}
		r.steps(4) // which hands the whole budget to the stopped ones
		time.Sleep(3 * stall)
		require.Empty(r, ended(peers), "nobody is waiting")

		start := time.Now()
		called := filler.run(Job{N: 1, Sizes: []int{mib}, Calls: true})
		delete(r.next, r.peer("filler"))
		r.steps(1)
		r.succeeds(called)
		require.Less(r, time.Since(start), stall+tp.Promised(tp.Slack))
		dropped := ended(peers)
		require.Len(r, dropped, 1)
		require.ErrorIs(r, dropped[0].Err(), ucp.ErrPeerGone)
		require.ErrorContains(r, dropped[0].Err(), "StallTime")

		for i, c := range stopped {
			if c.Signal(syscall.SIGCONT); peers[i] == dropped[0] {
				require.ErrorContains(r, tp.Await(r, c.start("PeerError")), "peer is gone")
			} else {
				r.succeeds(jobs[i])
			}
		}
		r.steps(3)
		require.Zero(r, r.node.Stats().QueuedBytes)
	})
}

func TestSlowPeersAreKept(t *testing.T) {
	t.Parallel()
	if tp.RanApart(t) {
		return
	}
	const size, stall = 4 * mib, 2 * time.Second
	r := newRig(t, "tcp", link.Config{MaxSize: size, MaxBytes: size, StallTime: stall})
	var clients [4]child
	var peers [4]*link.Peer
	for i := range clients {
		clients[i], peers[i] = r.client(fmt.Sprint(i))
	}
	// Two send and two are answered, so that one of each waits for the other's budget.
	tp.Shell(t, "ip link set lo mtu 1500; tc qdisc add dev lo root tbf rate 16mbit burst 16k latency 200ms")
	start := time.Now()
	var results []<-chan error
	for _, c := range clients[:2] {
		results = append(results, tp.Go(c.Process, "Ask", Ask{Calls: 1, Patience: tp.Patience}, new(int)))
		m := r.recv()
		results = append(results, later(func() error { return m.Reply(tp.Context(t), make([]byte, size)) }))
	}
	for _, c := range clients[2:] {
		results = append(results, c.run(Job{N: 1, Sizes: []int{size}}))
	}
	r.steps(1)
	require.Greater(t, time.Since(start), stall, "it was not slow")
	tp.Shell(t, "tc qdisc del dev lo root")
	r.steps(1)
	for _, result := range results {
		r.succeeds(result)
	}
	require.Empty(t, ended(peers[:]))
}

// Ask is a number of small calls, all at once, whose replies may be anything.
type Ask struct {
	Calls    int
	Patience time.Duration
}

func (r *remote) Ask(a Ask, answered *int) (err error) {
	*answered, err = a.run(r.peer.Load())
	return err
}

func (a Ask) run(p *link.Peer) (answered int, err error) {
	results := make([]<-chan error, a.Calls)
	for i := range results {
		results[i] = later(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), a.Patience)
			defer cancel()
			reply, err := p.Call(ctx, 0, nil)
			reply.Release()
			return err
		})
	}
	for _, result := range results {
		if callErr := <-result; callErr == nil {
			answered++
		} else if !errors.Is(callErr, context.DeadlineExceeded) {
			err = callErr
		}
	}
	return answered, err
}

// stoppedCaller has a client open n calls, and stops it.
func (r *rig) stoppedCaller(name string, n int) (calls []link.Message) {
	c, _ := r.client(name)
	tp.Go(c.Process, "Ask", Ask{Calls: n, Patience: tp.Patience}, new(int))
	for range n {
		calls = append(calls, r.recv())
	}
	c.Signal(syscall.SIGSTOP)
	return calls
}

func TestStoppedCallerIsInTheWayOfNoOtherReply(t *testing.T) {
	t.Parallel()
	stall := tp.Slowed(shortStall)
	everywhere(t, link.Config{MaxSize: 4 * mib, MaxBytes: 4 * mib, StallTime: stall}, func(r *rig) {
		calls := r.stoppedCaller("stopped", 1)
		waiting := tp.Blocked(r, func(ctx context.Context) error { return calls[0].Reply(ctx, make([]byte, 4*mib)) })
		time.Sleep(3 * stall)
		require.NoError(r, calls[0].From().Err(), "nobody is waiting")
		r.handle(1, func(ctx context.Context, m link.Message) error { return m.Reply(ctx, m.Bytes()) })
		honest, _ := r.client("honest")
		r.succeeds(honest.run(Job{N: 2, Sizes: []int{8, 4 * mib}, Calls: true}))
		require.Empty(r, waiting)
	})
}

func TestStoppedCallerDoesNotHoldTheOnlyReceiver(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{StallTime: tp.Slowed(shortStall)}, func(r *rig) {
		honest, _ := r.client("honest")
		calls := r.stoppedCaller("stopped", 1)
		called := honest.run(Job{N: 1, Sizes: []int{8}, Calls: true})
		require.ErrorContains(r, calls[0].Reply(tp.Context(r), make([]byte, 4*mib)), "a goroutine in Reply")
		r.steps(1)
		r.succeeds(called)
	})
}

func TestBudgetReturnsFromPeersThatGoWhileAsking(t *testing.T) {
	t.Parallel()
	tp.NeedsFixes(t)
	everywhere(t, link.Config{MaxSize: mib, MaxBytes: mib}, func(r *rig) {
		served := later(func() (err error) {
			for err == nil {
				_, err = r.step(tp.Context(r))
			}
			return err
		})
		for range tp.Rounds(60) {
			var victims []child
			for i := range 3 {
				c, _ := r.client(fmt.Sprint(i))
				c.run(Job{N: -1, Sizes: []int{100 * kib, mib}, Calls: i == 0})
				victims = append(victims, c)
			}
			for _, c := range victims {
				time.Sleep(rand.N(3 * time.Millisecond))
				c.Reap()
			}
			tp.Eventually(r, tp.Patience, "the budgets are free", func() bool {
				return len(r.node.Peers()) == 0 && r.node.Stats().QueuedBytes == 0 && link.Asks(r.node) == 0
			})
		}
		require.Empty(r, served)
	})
}
