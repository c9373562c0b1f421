package rxpool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func overSharedMemory(b *testing.B, cfg rxpool.Config, wrapper ...string) tp.Duplex {
	return tp.NewDuplex(b, tp.Setup{UCX: tp.Config("sm")}, cfg, wrapper...)
}

// BenchmarkReserveAgainstFixed sets a round trip through Reserve pools against one through pools whose buffers just fit.
func BenchmarkReserveAgainstFixed(b *testing.B) {
	for _, size := range []int{8, kib, 8 * kib, 64 * kib, mib, 4 * mib} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			roundTrips := func(cfg rxpool.Config) tp.Work {
				d := overSharedMemory(b, cfg)
				d.Peer.Answer(size)
				return d.RoundTrips(size)
			}
			fixed := rxpool.Config{Mode: rxpool.Grow, InitialSize: size}
			tp.Contest{Ours: roundTrips(rxpool.Config{}), Base: roundTrips(fixed), Target: 1.05}.Run(b)
		})
	}
}

// floods has some processes on one CPU share the sending of a stream. A step is a message from each of ten.
func floods(b *testing.B, cfg rxpool.Config, processes int, cpu string) tp.Work {
	route := tp.Route{UCX: tp.Config("sm"), Wrapper: []string{"taskset", "-c", cpu}}
	d := tp.NewDuplex(b, tp.Setup{UCX: route.UCX}, cfg, route.Wrapper...)
	senders := []*tp.Peer{d.Peer}
	for len(senders) < processes {
		senders = append(senders, route.Sender(b, d.Worker.Address()))
	}
	return func(ctx context.Context, n int) error {
		var results []<-chan error
		for _, sender := range senders {
			results = append(results, sender.Flood(tp.Flood{N: 10 * n / processes}))
		}
		err := tp.Each(d.Take)(ctx, 10*n)
		for _, result := range results {
			err = errors.Join(err, tp.Await(b, result))
		}
		return err
	}
}

// piles lets messages pile up in UCX before it receives any. A step is 10,000 messages.
func piles(b *testing.B, height int, cpu string) tp.Work {
	d := overSharedMemory(b, rxpool.Config{Filter: ucp.Filter{Mask: tp.AnswerTag}}, "taskset", "-c", cpu)
	empty, err := d.Context.NewBuffer(1)
	require.NoError(b, err)
	b.Cleanup(func() { _ = empty.Close() })
	pile := func(ctx context.Context) error {
		top, err := d.Worker.StartRecv(ucp.Exact(tp.AnswerTag), empty, 0, 1)
		if err != nil {
			return err
		}
		if _, err := top.Wait(ctx); err != nil {
			return err
		}
		return errors.Join(tp.Each(d.Take)(ctx, height), d.Endpoint.Send(ctx, 0, nil))
	}
	return func(ctx context.Context, n int) error {
		count := n * 10_000 / height
		result := d.Peer.Flood(tp.Flood{N: height, Piles: count})
		return errors.Join(tp.Each(pile)(ctx, count), tp.Await(b, result))
	}
}

// BenchmarkTenTimes shows that a message of a stream costs about the same with ten times as much of something.
func BenchmarkTenTimes(b *testing.B) {
	const target = 1.5
	cpu := onFirstCPU(b) // or ten senders would crowd the receiver out
	b.Run("depth", func(b *testing.B) {
		tp.Contest{Ours: floods(b, rxpool.Config{Depth: 320}, 1, cpu), Base: floods(b, rxpool.Config{Depth: 32}, 1, cpu), Target: target}.Run(b)
	})
	b.Run("senders", func(b *testing.B) {
		// The senders share a core, and a shorter pass would time little but the wait for it.
		const passTime = 400 * time.Millisecond
		tp.Contest{Ours: floods(b, rxpool.Config{}, 10, cpu), Base: floods(b, rxpool.Config{}, 1, cpu), Target: target, PassTime: passTime}.Run(b)
	})
	b.Run("backlog", func(b *testing.B) {
		tp.Contest{Ours: piles(b, 10_000, cpu), Base: piles(b, 1000, cpu), Target: target}.Run(b)
	})
}

// BenchmarkBatches sets SendBatch and RecvBatch against single messages, 32 there and back at a time.
// It also fails if the batches allocate.
func BenchmarkBatches(b *testing.B) {
	const size = 32
	d := overSharedMemory(b, rxpool.Config{})
	d.Peer.Answer(8)
	data, outgoing, incoming := make([]byte, 8), make([]ucp.Outgoing, size), make([]rxpool.Message, size)
	for i := range outgoing {
		outgoing[i].Data = data
	}
	batched := func(ctx context.Context) error {
		left, err := d.Endpoint.SendBatch(ctx, outgoing)
		for n := 0; left > 0 && err == nil; left -= n {
			n, err = d.Pool.RecvBatch(ctx, incoming)
			rxpool.ReleaseBatch(incoming[:n])
		}
		return err
	}
	sends, takes := tp.Each(func(ctx context.Context) error { return d.Endpoint.Send(ctx, 0, data) }), tp.Each(d.Take)
	single := func(ctx context.Context) error { return errors.Join(sends(ctx, size), takes(ctx, size)) }
	ctx := tp.Context(b)
	require.Zero(b, tp.AllocsPerRun(200, func() { require.NoError(b, batched(ctx)) }))
	tp.Contest{Ours: tp.Each(batched), Base: tp.Each(single)}.Run(b)
}

// BenchmarkCramped sets a round trip of 8 B against a socket's, where polling could keep the other side from running.
func BenchmarkCramped(b *testing.B) {
	for _, limit := range []struct {
		name   string
		impose func(b *testing.B) (wrapper []string)
	}{{"gomaxprocs1", oneProc}, {"one-core", oneCore}} {
		for _, way := range []struct{ transport, network string }{{"sm", "unix"}, {"tcp", "tcp"}} {
			b.Run(limit.name+"/"+way.transport, func(b *testing.B) {
				d := tp.NewDuplex(b, tp.Setup{UCX: tp.Config(way.transport)}, rxpool.Config{}, limit.impose(b)...)
				d.Peer.Answer(8)
				conn, data := d.Peer.EchoSocket(way.network), make([]byte, 8)
				socket := tp.Each(func(context.Context) error {
					_, writeErr := conn.Write(data)
					_, readErr := io.ReadFull(conn, data)
					return errors.Join(writeErr, readErr)
				})
				tp.Contest{Ours: d.RoundTrips(8), Base: socket, Target: 2}.Run(b)
			})
		}
	}
}

func oneProc(b *testing.B) (wrapper []string) {
	before := runtime.GOMAXPROCS(1)
	b.Cleanup(func() { runtime.GOMAXPROCS(before) })
	return []string{"env", "GOMAXPROCS=1"}
}

// oneCore has a child inherit this process's lone CPU, and keep as many threads.
func oneCore(b *testing.B) (wrapper []string) {
	onFirstCPU(b)
	return []string{"env", fmt.Sprint("GOMAXPROCS=", runtime.GOMAXPROCS(0))}
}

// onFirstCPU keeps this process there until the benchmark ends. It returns the last CPU that is allowed.
func onFirstCPU(b *testing.B) (last string) {
	_, allowed, _ := strings.Cut(strings.TrimSpace(tp.Shell(b, fmt.Sprint("taskset -cp ", os.Getpid()))), ": ")
	cpus := strings.FieldsFunc(allowed, func(r rune) bool { return r == ',' || r == '-' })
	moveTo := func(list string) { tp.Shell(b, fmt.Sprint("taskset -acp ", list, " ", os.Getpid())) }
	moveTo(cpus[0])
	b.Cleanup(func() { moveTo(allowed) })
	return cpus[len(cpus)-1]
}
