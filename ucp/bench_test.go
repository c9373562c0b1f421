package ucp_test

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

var largeSizes = []int{64 * kib, mib, 4 * mib}

func atEachSize(b *testing.B, sizes []int, f func(b *testing.B, transport string, size int)) {
	for _, transport := range tp.Transports() {
		for _, size := range sizes {
			b.Run(fmt.Sprint(transport, "/", size, "B"), func(b *testing.B) { f(b, transport, size) })
		}
	}
}

// acknowledging has a peer that answers each message with an empty one, so that a round trip is nearly all the sender's.
func acknowledging(b *testing.B, cfg ucp.Config) tp.Duplex {
	d := tp.NewDuplex(b, tp.Setup{UCX: cfg}, rxpool.Config{})
	d.Peer.Answer(0)
	return d
}

func filledBuffer(b *testing.B, allocate func(int) (*ucp.Buffer, error), size int) *ucp.Buffer {
	buffer, err := allocate(size)
	require.NoError(b, err)
	b.Cleanup(func() { _ = buffer.Close() }) // a failure may leave sends pending
	tp.Fill(0, buffer.Bytes())
	return buffer
}

func roundTripsFromBuffer(b *testing.B, d tp.Duplex, size int) tp.Work {
	buffer := filledBuffer(b, d.Context.NewBuffer, size)
	return tp.Each(func(ctx context.Context) error {
		sending, err := d.Endpoint.StartSend(0, buffer, 0, size)
		if err := errors.Join(err, sending.Wait(ctx)); err != nil {
			return err
		}
		return d.Take(ctx)
	})
}

// BenchmarkSliceAgainstBuffer sets Send against StartSend. Over TCP it has no target, since Send copies once more there.
func BenchmarkSliceAgainstBuffer(b *testing.B) {
	atEachSize(b, largeSizes, func(b *testing.B, transport string, size int) {
		d := acknowledging(b, tp.Config(transport))
		target := map[string]float64{"sm": 1.25}[transport]
		tp.Contest{Ours: d.RoundTrips(size), Base: roundTripsFromBuffer(b, d, size), Target: target}.Run(b)
	})
}

// BenchmarkSendParts sets a header of 32 B and a body against one slice as long as both.
func BenchmarkSendParts(b *testing.B) {
	atEachSize(b, []int{mib}, func(b *testing.B, transport string, size int) {
		d := acknowledging(b, tp.Config(transport))
		header, body := make([]byte, 32), tp.Fill(0, make([]byte, size))
		parts := tp.Each(func(ctx context.Context) error {
			if err := d.Endpoint.SendParts(ctx, 0, header, body); err != nil {
				return err
			}
			return d.Take(ctx)
		})
		tp.Contest{Ours: parts, Base: d.RoundTrips(len(header) + size), Target: 1.15}.Run(b)
	})
}

// BenchmarkFastTCP sets those settings against the defaults.
func BenchmarkFastTCP(b *testing.B) {
	for _, size := range []int{64 * kib, mib} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			plain, fast := tp.Config("tcp"), tp.Config("tcp")
			fast.Settings = ucp.FastTCP()
			ours, base := acknowledging(b, fast), acknowledging(b, plain)
			tp.Contest{Ours: roundTripsFromBuffer(b, ours, size), Base: roundTripsFromBuffer(b, base, size)}.Run(b)
		})
	}
}

// BenchmarkActiveAgainstTagged sets an echo of active messages against one through pools. This end
// uses slices, with SendActive and Data, or Buffers, with StartSendActive and ReadInto.
func BenchmarkActiveAgainstTagged(b *testing.B) {
	label := ucp.Active{Reply: true}
	echoing := func(b *testing.B, transport string) (active, tagged tp.Duplex) {
		setup := tp.Setup{UCX: tp.Config(transport)}
		tagged = tp.NewDuplex(b, setup, rxpool.Config{})
		tagged.Peer.Echo()
		setup.Worker.ActiveMessages = true
		active = tp.NewDuplex(b, setup, rxpool.Config{})
		active.Peer.EchoActive()
		return active, tagged
	}
	b.Run("slices", func(b *testing.B) {
		atEachSize(b, append([]int{8}, largeSizes...), func(b *testing.B, transport string, size int) {
			active, tagged := echoing(b, transport)
			data := tp.Fill(0, make([]byte, size))
			ours := tp.Each(func(ctx context.Context) error {
				sendErr := active.Endpoint.SendActive(ctx, label, data)
				m, recvErr := active.Worker.RecvActive(ctx)
				defer m.Release()
				_, dataErr := m.Data(ctx)
				return errors.Join(sendErr, recvErr, dataErr)
			})
			tp.Contest{Ours: ours, Base: tagged.RoundTrips(size), Target: activeTarget(transport, size)}.Run(b)
		})
	})
	b.Run("buffers", func(b *testing.B) {
		atEachSize(b, largeSizes, func(b *testing.B, transport string, size int) {
			active, tagged := echoing(b, transport)
			out, in := filledBuffer(b, active.Context.NewBuffer, size), filledBuffer(b, active.Context.NewBuffer, size)
			ours := tp.Each(func(ctx context.Context) error {
				sending, startErr := active.Endpoint.StartSendActive(label, out, 0, size)
				sendErr := sending.Wait(ctx)
				m, recvErr := active.Worker.RecvActive(ctx)
				defer m.Release()
				return errors.Join(startErr, sendErr, recvErr, m.ReadInto(ctx, in, 0))
			})
			tp.Contest{Ours: ours, Base: roundTripsFromBuffer(b, tagged, size), Target: activeTarget(transport, size)}.Run(b)
		})
	})
}

func activeTarget(transport string, size int) float64 {
	switch {
	case size == 8:
		return 1.5
	case size == 64*kib && transport == "tcp":
		return 0 // none: it takes about 1.7 times as long
	}
	return 1.3
}

// access is puts or gets as ucx_perftest runs them, between memory that UCX allocates.
type access struct {
	kind   string // "put" or "get"
	window int    // how many may be unfinished
}

// BenchmarkAccessAgainstC sets puts and gets against those of testdata/access.c, to the same owner.
// TCP has no target: with the small segments of NativePeers, the ratio there is 1 to 1.2.
func BenchmarkAccessAgainstC(b *testing.B) {
	program := buildC(b, "access")
	for _, a := range []access{{"put", 32}, {"get", 1}} {
		b.Run(a.kind, func(b *testing.B) {
			atEachSize(b, largeSizes, func(b *testing.B, transport string, size int) {
				cfg := native(transport)
				cfg.RMA = true
				d := acknowledging(b, cfg) // whose wait for a message keeps its worker going
				key := d.Peer.Expose(tp.Exposure{Kind: "shared", Msg: tp.Msg{Size: size}})
				target := map[string]float64{"sm": 1.15}[transport]
				tp.Contest{Ours: a.inGo(b, d, key), Base: a.inC(b, program, transport, d.Peer.Address, key), Target: target}.Run(b)
			})
		})
	}
}

func (a access) inGo(b *testing.B, d tp.Duplex, key ucp.Key) tp.Work {
	remote, err := d.Endpoint.Remote(tp.Context(b), key)
	require.NoError(b, err)
	local, start := filledBuffer(b, d.Context.NewSharedBuffer, remote.Size()), remote.StartGet
	if a.kind == "put" {
		start = remote.StartPut
	}
	return func(ctx context.Context, n int) (err error) {
		requests := make([]ucp.Request, a.window)
		for i := 0; i < n+a.window && err == nil; i++ {
			slot := &requests[i%a.window]
			err = slot.Wait(ctx)
			*slot = ucp.Request{}
			if i < n && err == nil {
				*slot, err = start(0, local, 0, remote.Size())
			}
		}
		return errors.Join(err, d.Endpoint.Flush(ctx))
	}
}

func (a access) inC(b *testing.B, program, transport string, owner ucp.Address, key ucp.Key) tp.Work {
	packed, start, size := key.Native()
	cmd := exec.CommandContext(b.Context(), program, "address", "peer", hex.EncodeToString(owner.Native()),
		a.kind, fmt.Sprint(a.window), fmt.Sprint(size), fmt.Sprint(start), hex.EncodeToString(packed))
	cmd.Env = append(os.Environ(), "UCX_TLS="+transport, "UCX_MM_ERROR_HANDLING=y", "UCX_LOG_FILE=stderr", "UCX_LOG_LEVEL=error")
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	require.NoError(b, errors.Join(inErr, outErr, cmd.Start()))
	b.Cleanup(func() { _ = cmd.Wait() }) // the benchmark's context has killed it by then
	lines := bufio.NewReader(out)
	_, err := lines.ReadString('\n') // its address
	require.NoError(b, err)
	return func(ctx context.Context, n int) error {
		defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
		_, writeErr := fmt.Fprintln(in, n)
		_, readErr := lines.ReadString('\n')
		return errors.Join(writeErr, readErr)
	}
}
