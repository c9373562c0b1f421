package link_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// rival is a child with a node, as a benchmark's own node sees it.
type rival struct {
	child
	*link.Peer
	node *link.Node
}

// newRival has the child run the method that serves, unless that is empty.
func newRival(b *testing.B, transport, method string) rival {
	r := rival{child: startChild(b, Setup{Transport: transport}), node: newNode(b, transport, link.Config{})}
	if method != "" {
		r.start(method)
	}
	r.Peer = dial(b, r.node, tp.Call[string](r.Process, "Listen", "127.0.0.1:0"))
	return r
}

func onEachTransport(b *testing.B, f func(b *testing.B, transport string)) {
	for _, transport := range testlink.Transports() {
		b.Run(transport, func(b *testing.B) { f(b, transport) })
	}
}

func (r rival) call(ctx context.Context, tag uint32, data []byte) error {
	reply, err := r.Call(ctx, tag, data)
	reply.Release()
	return err
}

// callsWithDeadline get that from the contest.
func (r rival) callsWithDeadline() tp.Work {
	data := make([]byte, 8)
	return tp.Each(func(ctx context.Context) error { return r.call(ctx, 0, data) })
}

func (r rival) calls() tp.Work { return r.withoutDeadline(r.callsWithDeadline()) }

// withoutDeadline gives w a context that never ends. The node closes at the deadline instead.
func (r rival) withoutDeadline(w tp.Work) tp.Work {
	return func(timed context.Context, n int) error {
		defer context.AfterFunc(timed, func() { _ = r.node.Close() })()
		return w(context.Background(), n)
	}
}

// BenchmarkCallWithDeadline sets a call of 8 B that has one against a call that has none.
func BenchmarkCallWithDeadline(b *testing.B) {
	onEachTransport(b, func(b *testing.B, transport string) {
		r := newRival(b, transport, "Echo")
		tp.Contest{Ours: r.callsWithDeadline(), Base: r.calls()}.Run(b)
	})
}

// HandleEcho leaves a second goroutine idle, as in any real server.
func (r *remote) HandleEcho(bool, *bool) error {
	return r.node.Load().Handle(context.Background(), 16, func(ctx context.Context, m link.Message) error { return m.Reply(ctx, m.Bytes()) })
}

// BenchmarkHandle sets a call with a deadline through Handle against one with none through Recv.
func BenchmarkHandle(b *testing.B) {
	onEachTransport(b, func(b *testing.B, transport string) {
		handled, received := newRival(b, transport, "HandleEcho"), newRival(b, transport, "Echo")
		tp.Contest{Ours: handled.callsWithDeadline(), Base: received.calls(), Target: 1.5}.Run(b)
	})
}

// atOnce has goroutines that each do all of a pass's work. They outlive the
// pass, so that the warm-up pays for their start and their stacks.
func atOnce(b *testing.B, goroutines int, w func(ctx context.Context, goroutine, n int) error) tp.Work {
	type order struct {
		ctx context.Context
		n   int
	}
	orders, errs := make([]chan order, goroutines), make([]error, goroutines)
	var busy sync.WaitGroup
	for i := range orders {
		orders[i] = make(chan order, 1)
		go func() {
			for o := range orders[i] {
				errs[i] = w(o.ctx, i, o.n)
				busy.Done()
			}
		}()
	}
	b.Cleanup(func() {
		for _, c := range orders {
			close(c)
		}
	})
	return func(ctx context.Context, n int) error {
		busy.Add(goroutines)
		for _, c := range orders {
			c <- order{ctx, n}
		}
		busy.Wait()
		return errors.Join(errs...)
	}
}

// EchoTogether answers no call with a tag until as many have come as the tag says.
func (r *remote) EchoTogether(bool, *bool) error {
	var held []link.Message
	for ctx := context.Background(); ; {
		m, err := r.node.Load().Recv(ctx)
		if err != nil {
			return err
		}
		m.Release()
		if held = append(held, m); len(held) < int(m.Tag()) {
			continue
		}
		for _, m := range held {
			_ = m.Reply(ctx, nil) // the caller sees a failure
		}
		held = held[:0]
	}
}

// BenchmarkManyCallers sets 20,000 goroutines that call one Peer against 200. A step is 80,000 calls. The first
// of each caller waits for all others, or the scheduler could run them one after another, with few calls ever open.
func BenchmarkManyCallers(b *testing.B) {
	callers := func(count int) tp.Work {
		r, data := newRival(b, testlink.Transports()[0], "EchoTogether"), make([]byte, 8)
		rest := tp.Each(func(ctx context.Context) error { return r.call(ctx, 0, data) })
		return r.withoutDeadline(atOnce(b, count, func(ctx context.Context, _, n int) error {
			return errors.Join(r.call(ctx, uint32(count), data), rest(ctx, n*80_000/count-1))
		}))
	}
	tp.Contest{Ours: callers(20_000), Base: callers(200)}.Run(b)
}

// bufioMessage is a header of 8 B, which names the caller, and 64 B.
type bufioMessage [72]byte

// EchoBufio serves one connection, and flushes when nothing more is ready to go.
func (r *remote) EchoBufio(secure bool, address *string) error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if secure {
		l = tls.NewListener(l, testlink.TLS())
	}
	*address = l.Addr().String()
	go func() {
		conn, err := l.Accept()
		in, out, m := bufio.NewReaderSize(conn, 64*kib), bufio.NewWriterSize(conn, 64*kib), new(bufioMessage)
		for err == nil { // a failure shows at the other end
			if _, err = io.ReadFull(in, m[:]); err == nil {
				_, err = out.Write(m[:])
			}
			if err == nil && in.Buffered() == 0 {
				err = out.Flush()
			}
		}
	}()
	return nil
}

// bufioCalls is what a Go program would write in link's place: the callers share a
// connection, the last to write flushes for all, and a goroutine hands out the replies.
func bufioCalls(b *testing.B, c child, secure bool, callers int) tp.Work {
	conn, err := net.Dial("tcp", tp.Call[string](c.Process, "EchoBufio", secure))
	require.NoError(b, err)
	if secure {
		cfg := testlink.TLS()
		cfg.ServerName = "127.0.0.1"
		conn = tls.Client(conn, cfg)
	}
	b.Cleanup(func() { _ = conn.Close() })
	requests, replies := make([]bufioMessage, callers), make([]chan struct{}, callers)
	for i := range callers {
		binary.LittleEndian.PutUint64(requests[i][:], uint64(i))
		replies[i] = make(chan struct{}, 1)
	}
	go func() {
		for in, m := bufio.NewReaderSize(conn, 64*kib), new(bufioMessage); second(io.ReadFull(in, m[:])) == nil; {
			replies[binary.LittleEndian.Uint64(m[:])] <- struct{}{}
		}
	}()
	var (
		mu      sync.Mutex
		writers atomic.Int32 // that have the lock or wait for it
		out     = bufio.NewWriterSize(conn, 64*kib)
	)
	return atOnce(b, callers, func(ctx context.Context, caller, n int) error {
		for range n {
			writers.Add(1)
			mu.Lock()
			_, err := out.Write(requests[caller][:])
			if writers.Add(-1) == 0 {
				err = out.Flush()
			}
			mu.Unlock()
			if err != nil {
				return err
			}
			select {
			case <-replies[caller]:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
}

// BenchmarkCallersAgainstBufio has 16 goroutines call with 64 B over one socket. A step is a call from each.
func BenchmarkCallersAgainstBufio(b *testing.B) {
	const callers = 16
	for _, transport := range []string{"tcp", "tls"} {
		b.Run(transport, func(b *testing.B) {
			r, data := newRival(b, transport, "Echo"), make([]byte, 64)
			calls := tp.Each(func(ctx context.Context) error { return r.call(ctx, 0, data) })
			ours := r.withoutDeadline(atOnce(b, callers, func(ctx context.Context, _, n int) error { return calls(ctx, n) }))
			base := bufioCalls(b, r.child, transport == "tls", callers)
			tp.Contest{Ours: ours, Base: base, Target: 0.5, PassTime: 100 * time.Millisecond}.Run(b)
		})
	}
}

// BenchmarkSendParts sets a stream of a header of 32 B and 1 MiB against one of slices as long as both.
func BenchmarkSendParts(b *testing.B) {
	onEachTransport(b, func(b *testing.B, transport string) {
		r, data := newRival(b, transport, "Echo"), filled(0, 32+mib)
		stream := func(send func(context.Context) error) tp.Work {
			return func(ctx context.Context, n int) error { return errors.Join(tp.Each(send)(ctx, n), r.call(ctx, 0, nil)) }
		}
		parts := stream(func(ctx context.Context) error { return r.SendParts(ctx, 0, data[:32], data[32:]) })
		joined := stream(func(ctx context.Context) error { return r.Send(ctx, 0, data) })
		tp.Contest{Ours: parts, Base: joined, Target: 1.15}.Run(b)
	})
}

// transfers each move the extents between two regions of this size.
func (r rival) transfers(b *testing.B, direction string, size int, extents []link.Extent) tp.Work {
	key := tp.Call[[]byte](r.Process, "Offer", Offer{Size: size, Access: readWrite})
	local, err := r.node.Register(filled(0, size), 0)
	require.NoError(b, err)
	move := directions[direction]
	return tp.Each(func(ctx context.Context) error { return move(r.Peer, ctx, local, key, extents) })
}

// BenchmarkScatteredRead sets 256 blocks of 4 KiB, shuffled and apart at both ends, against one extent of 1 MiB.
// Shared memory has no target: where the cores share a cache, the one extent is too quick for it.
func BenchmarkScatteredRead(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	local, remote := random.Perm(256), random.Perm(256)
	var blocks []link.Extent
	for i := range local {
		blocks = append(blocks, link.Extent{Local: 8 * kib * local[i], Remote: 8 * kib * remote[i], Len: 4 * kib})
	}
	onEachTransport(b, func(b *testing.B, transport string) {
		r := newRival(b, transport, "Echo")
		c := tp.Contest{Ours: r.transfers(b, "Read", 2*mib, blocks), Base: r.transfers(b, "Read", mib, whole(mib))}
		if testlink.IsSocket(transport) {
			c.Target = 1.5
		}
		c.Run(b)
	})
}

// BenchmarkReadFromIdleOwner sets an owner that has no goroutine in Recv against one that has.
func BenchmarkReadFromIdleOwner(b *testing.B) {
	onEachTransport(b, func(b *testing.B, transport string) {
		idle, receiving := newRival(b, transport, ""), newRival(b, transport, "Echo")
		tp.Contest{Ours: idle.transfers(b, "Read", mib, whole(mib)), Base: receiving.transfers(b, "Read", mib, whole(mib))}.Run(b)
	})
}

// peakGrowth is how far a process's resident memory has risen, however briefly, when its result is called.
func peakGrowth(b *testing.B, pid int) func() int {
	require.NoError(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
	start := tp.Resident(b, pid)
	return func() (peakKiB int) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		require.NoError(b, err)
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		require.NoError(b, second(fmt.Sscan(rest, &peakKiB)))
		return peakKiB*kib - start
	}
}

// BenchmarkHugeTransfer moves 1 GiB, which takes 2 GiB. It fails if the two processes together grow by 32 MiB.
func BenchmarkHugeTransfer(b *testing.B) {
	const size = 1024 * mib
	for _, direction := range []string{"Read", "Write"} {
		b.Run(direction, func(b *testing.B) {
			onEachTransport(b, func(b *testing.B, transport string) {
				r := newRival(b, transport, "Echo")
				transfers := r.transfers(b, direction, size, whole(size))
				tp.Settled(b)
				ours, theirs := peakGrowth(b, os.Getpid()), peakGrowth(b, r.Pid())
				for b.Loop() {
					require.NoError(b, transfers(tp.Context(b), 1))
				}
				growth := ours() + theirs()
				b.ReportMetric(float64(growth)/mib, "MiB-more")
				require.Less(b, growth, 32*mib)
			})
		})
	}
}
