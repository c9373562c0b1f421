package link_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/recycle"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// Footprint gives back what Go can, before a measurement.
func (r *remote) Footprint(bool, *bool) error { debug.FreeOSMemory(); return nil }

func (c child) footprint(t testing.TB) int {
	tp.Call[bool](c.Process, "Footprint", true)
	return tp.Resident(t, c.Pid())
}

// peakWhile is the most resident memory that is seen until all results have come.
func peakWhile(t testing.TB, pid int, results ...<-chan error) (peak int, errs []error) {
	for _, result := range results {
		tp.Eventually(t, tp.Patience, "it has ended", func() bool {
			peak = max(peak, tp.Resident(t, pid))
			return len(result) > 0
		})
		errs = append(errs, <-result)
	}
	return peak, errs
}

func TestRepliesToStoppedCallersStayWithinBudget(t *testing.T) {
	t.Parallel()
	const maxBytes = 64 * mib
	everywhere(t, link.Config{MaxSize: 16 * mib, MaxBytes: maxBytes, StallTime: time.Hour, Linger: time.Millisecond}, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		var calls []link.Message
		for i, n := range []int{32, 1, 1, 1, 1, 1, 1, 1, 1, 1} {
			calls = append(calls, r.stoppedCaller(fmt.Sprint(i), n)...)
		}
		data := tp.Fill(1, make([]byte, 16*mib))
		before, _ := footprint(r)
		var replies []<-chan error
		for _, m := range calls {
			replies = append(replies, later(func() error { return m.Reply(tp.Within(r, tp.Slowed(500*time.Millisecond)), data) }))
		}
		peak, errs := peakWhile(r, os.Getpid(), replies...)
		for _, err := range errs {
			require.ErrorIs(r, err, context.DeadlineExceeded)
		}
		r.Logf("grew by %d MiB", (peak-before)/mib)
		require.Less(r, peak-before, 2*maxBytes)
	})
}

func TestLateRepliesTakeNoMemory(t *testing.T) {
	t.Parallel()
	const calls, maxBytes = 64, 64 * mib
	everywhere(t, link.Config{}, func(r *rig) {
		c := startChild(r, Setup{Name: "caller", Transport: r.transport, MaxSize: 16 * mib, MaxBytes: maxBytes})
		r.succeeds(c.dial(r.addr))
		p, data, before := r.peer("caller"), make([]byte, 16*mib), c.footprint(r)
		tp.Call[int](c.Process, "Ask", Ask{Calls: calls, Patience: 2 * time.Millisecond})
		r.succeeds(c.run(Job{N: 1, Sizes: []int{8}})) // after those calls that began in time
		var replies []<-chan error
		for {
			m, err := r.node.Recv(tp.Context(r))
			require.NoError(r, err)
			if m.Release(); !m.IsCall() {
				break
			}
			replies = append(replies, later(func() error { return m.Reply(tp.Context(r), data) }))
		}
		peak, errs := peakWhile(r, c.Pid(), replies...)
		require.Equal(r, make([]error, len(errs)), errs)
		require.Less(r, peak-before, maxBytes/2)
		require.NoError(r, p.Close())
		require.EqualValues(r, len(replies), tp.Call[link.Stats](c.Process, "Stats", true).Drops.LateReplies)
	})
}

// warmGoroutines has Go make its records of n goroutines, which it keeps for good.
func warmGoroutines(n int) {
	var all sync.WaitGroup
	all.Add(n)
	for range n {
		go func() {
			all.Done()
			all.Wait()
		}()
	}
	all.Wait()
}

func TestMemoryComesBackAfterBursts(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		if tp.MeasuredApart(r.T) {
			return
		}
		var clients []child
		var before []int
		for i := range tp.Scaled(2, 8) {
			c, p := r.client(fmt.Sprint(i))
			c.start("Echo")
			echoes(r, p, 8)
			clients, before = append(clients, c), append(before, c.footprint(r))
		}
		callers := tp.Scaled(500, 2000)
		warmGoroutines(callers * len(clients))
		own, _ := footprint(r)
		ctx := tp.Context(r)
		var bursts []<-chan error
		for _, p := range r.node.Peers() {
			bursts = append(bursts, later(func() error {
				return second(Job{N: tp.Rounds(500_000), Sizes: []int{8, 8, 900, 8, 8, 2000}}.run(ctx, p, nil))
			}))
			for i := range callers {
				job := Job{N: tp.Rounds(20), Sizes: []int{8, i, 3 * i, 8}, Calls: true}
				bursts = append(bursts, later(func() error { return second(job.run(ctx, p, nil)) }))
			}
		}
		for _, burst := range bursts {
			r.succeeds(burst)
		}
		var most int
		defer func() { r.Logf("%d MiB stay", most/mib) }()
		tp.Eventually(r, tp.Promised(10*time.Second), "memory is back", func() bool {
			time.Sleep(100 * time.Millisecond)
			now, _ := footprint(r)
			most = now - own
			for i, c := range clients {
				most = max(most, c.footprint(r)-before[i])
			}
			return most < 32*mib
		})
	})
}

// Over RDMA, even the quick run has enough for a leak of their queue pairs to show.
var churnPeers = flag.Int("churn.peers", tp.Scaled(map[bool]int{false: 20, true: 200}[tp.OnRDMA()], 4000), "how many peers connect and close in turn")

// Churn connects and closes n times.
type Churn struct {
	Addr string
	N    int
}

func (r *remote) Churn(c Churn, _ *bool) error {
	for range c.N {
		p, err := r.node.Load().Dial(context.Background(), c.Addr)
		if err == nil {
			err = p.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestPeersThatComeAndGoLeaveNothing(t *testing.T) {
	t.Parallel()
	tp.NeedsFixes(t)
	everywhere(t, link.Config{}, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		r.client("stays")
		// glibc keeps the end of each of its heaps, so a worker's worth would stay for each thread that makes one.
		c := startChild(r, Setup{Transport: r.transport}, "env", "MALLOC_ARENA_MAX=1")
		var server, client, mappings []int
		for range 4 {
			for left := *churnPeers / 4; left > 0; left -= 500 {
				tp.Call[bool](c.Process, "Churn", Churn{r.addr, min(left, 500)})
			}
			if tp.OnRDMA() { // the client has closed a worker for each peer, whose heap goes back a little later
				time.Sleep(3 * recycle.Idle)
			}
			own, _ := footprint(r)
			server, client = append(server, own/kib), append(client, c.footprint(r)/kib)
			mappings = append(mappings, tp.MappingCount(r, os.Getpid()))
		}
		r.Logf("after each quarter of %d peers: server %v KiB in %v mappings, client %v KiB", *churnPeers, server, mappings, client)
		noise := map[bool]int{false: 4 << 10, true: 64 << 10}[tp.Sanitized()]
		if tp.OnRDMA() { // the server's memory swings by 10 MiB there; a queue pair that stays is 220 KiB, and a mapping
			noise = 12 << 10
			require.Less(r, mappings[3]-mappings[1], *churnPeers/8)
		}
		require.Less(r, server[3]-server[1], noise)
		require.Less(r, client[3]-client[1], noise)
	})
}

// uncounted are the functions whose allocations are not link's for a message. Those that
// follow the clock would add up on a slow machine.
var uncounted = []string{
	"crypto/tls.(*Conn).readFromUntil", // a small object for each record
	"socket.(*Conn).check",             // once a second
	"recycle.(*Pool).retireUnused",     // on a timer too
	"time.goFunc",                      // the goroutines of timers
	"runtime.buildTypeAssertCache",     // once for each type, at a random time
	"runtime.buildInterfaceSwitchCache",
	"sync.(*Pool).pinSlow", // after the collection that counting needs
	"link_test.ownAllocs",
}

func allocsPerRun(runs int64, f func()) int64 {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	runtime.MemProfileRate = 1
	f()
	before := ownAllocs()
	for range runs {
		f()
	}
	return (ownAllocs() - before) / runs
}

func ownAllocs() (total int64) {
	runtime.GC() // which brings the profile up to date
	records := make([]runtime.MemProfileRecord, 1<<14)
	n, _ := runtime.MemProfile(records, true)
	for _, r := range records[:n] {
		total += r.AllocObjects
		for frames, more := runtime.CallersFrames(r.Stack()), true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			if slices.ContainsFunc(uncounted, func(name string) bool { return strings.HasSuffix(frame.Function, name) }) {
				total -= r.AllocObjects
				break
			}
		}
	}
	return total
}
