package grpclink_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

// work does n calls, or moves n messages.
type work func(ctx context.Context, conn anyConn, n int) error

// BenchmarkAgainstGRPCGo sets grpclink against grpc-go over loopback TCP, and TLS against
// TLS, each with its server in another process.
func BenchmarkAgainstGRPCGo(b *testing.B) {
	type targets struct{ sm, socket float64 } // zero for none
	streams := targets{0.8, 1}
	for _, row := range []struct {
		name    string
		work    work
		targets targets
	}{
		{"unary-64B", unaryCalls(64, 1), targets{0.1, 0.25}},
		{"unary-64B-16-callers", unaryCalls(64, 16), targets{0.2, 0.35}},
		{"unary-64B-metadata", callsWithMetadata, targets{}},
		{"unary-1MiB", unaryCalls(mib, 1), targets{0.7, 1}},
		{"new-stream", newStreams, targets{0.25, 0.5}},
		{"ping-pong-64B", pingPong(64), targets{0.5, 1}},
		{"server-stream-64B", download(64), targets{0.5, 1}},
		{"client-stream-64B", upload(64), targets{0.5, 1}},
		{"server-stream-2KiB", download(2 * kib), streams},
		{"client-stream-2KiB", upload(2 * kib), streams},
		{"server-stream-16KiB", download(16 * kib), streams},
		{"client-stream-16KiB", upload(16 * kib), streams},
		{"server-stream-1MiB", download(mib), streams},
		{"client-stream-1MiB", upload(mib), streams},
		{"store-get", storeGets, targets{}},
		{"store-put", storePuts, targets{}},
		{"store-scan", storeScans, targets{}},
	} {
		for _, ours := range []struct {
			name string
			Setup
			target float64
		}{
			{"sm", Setup{Transport: "sm"}, row.targets.sm},
			{"tcp", Setup{Transport: "tcp"}, row.targets.socket},
			{"tls", Setup{Transport: "tcp", TLS: true}, row.targets.socket},
		} {
			b.Run(row.name+"/"+ours.name, func(b *testing.B) { compare(b, row.work, ours.Setup, ours.target) })
		}
	}
}

// BenchmarkOverHTTP2 is the price of grpclink at one end, where the other has none.
func BenchmarkOverHTTP2(b *testing.B) {
	for _, ours := range []Setup{{Transport: "sm", Client: grpcGo}, {Transport: grpcGo, Client: "sm"}, {Transport: "sm", Client: grpcGo, TLS: true}} {
		b.Run("unary-64B-16-callers/"+ours.name(), func(b *testing.B) { compare(b, unaryCalls(64, 16), ours, 0) })
		b.Run("client-stream-16KiB/"+ours.name(), func(b *testing.B) { compare(b, upload(16*kib), ours, 0) })
	}
}

// compare sets s against grpc-go at both ends, which is the contest's base.
func compare(b *testing.B, w work, s Setup, target float64) {
	over := func(s Setup) tp.Work {
		_, conn := connected(b, s)
		return func(ctx context.Context, n int) error { return w(ctx, conn, n) }
	}
	tp.Contest{Ours: over(s), Base: over(Setup{Transport: grpcGo, TLS: s.TLS}), Target: target, PassTime: 200 * time.Millisecond}.Run(b)
}

func repeat(n int, f func() error) (err error) {
	for ; n > 0 && err == nil; n-- {
		err = f()
	}
	return err
}

func checkSize(m *blob, size int) error {
	if len(m.GetValue()) != size {
		return fmt.Errorf("got %d bytes, and not %d", len(m.GetValue()), size)
	}
	return nil
}

func unaryCalls(size, callers int) work {
	return func(ctx context.Context, conn anyConn, n int) (err error) {
		var results []<-chan error
		for i := range callers {
			share := (n + i) / callers // the shares add up to n
			request := sized(size)
			call := func() error {
				response := new(blob)
				return errors.Join(conn.Invoke(ctx, echo, request, response), checkSize(response, size))
			}
			results = append(results, later(func() error { return repeat(share, call) }))
		}
		for _, result := range results {
			err = errors.Join(err, <-result)
		}
		return err
	}
}

var echoWithMetadata = unaryMethod("EchoWithMetadata", func(ctx context.Context, in *blob) (*blob, error) {
	md, _ := metadata.FromIncomingContext(ctx)
	return in, grpc.SetHeader(ctx, metadata.MD{"trace": md["trace"]})
})

func callsWithMetadata(ctx context.Context, conn anyConn, n int) error {
	request := sized(64)
	return repeat(n, func() error {
		var header metadata.MD
		ctx := metadata.AppendToOutgoingContext(ctx, "trace", "0123456789abcdef", "user", "somebody")
		err := conn.Invoke(ctx, echoWithMetadata, request, new(blob), grpc.Header(&header))
		if err == nil && len(header["trace"]) != 1 {
			err = errors.New("the header is missing")
		}
		return err
	})
}

var source = streamMethod("Source", downward, func(s serverStream) error {
	order, err := s.Recv()
	if err != nil {
		return err
	}
	var n, size int
	if _, err := fmt.Sscan(string(order.GetValue()), &n, &size); err != nil {
		return err
	}
	m := sized(size)
	return repeat(n, func() error { return s.Send(m) })
})

func download(size int) work {
	return func(ctx context.Context, conn anyConn, n int) error {
		s, err := openStream(ctx, conn, downward, source)
		if err != nil {
			return err
		}
		if err := s.Send(text(fmt.Sprint(n, size))); err != nil {
			return err
		}
		got := 0
		err = eachReceived(s.Recv, func(m *blob) error { got++; return checkSize(m, size) })
		if err == nil && got != n {
			err = fmt.Errorf("got %d messages of %d", got, n)
		}
		return err
	}
}

func newStreams(ctx context.Context, conn anyConn, n int) error {
	return repeat(n, func() error { return download(64)(ctx, conn, 1) })
}

var sink = streamMethod("Sink", upward, func(s serverStream) error {
	bytes := 0
	if err := eachReceived(s.Recv, func(m *blob) error { bytes += len(m.GetValue()); return nil }); err != nil {
		return err
	}
	return s.SendAndClose(text(strconv.Itoa(bytes)))
})

func upload(size int) work {
	return func(ctx context.Context, conn anyConn, n int) error {
		s, err := openStream(ctx, conn, upward, sink)
		if err != nil {
			return err
		}
		m := sized(size)
		if err := repeat(n, func() error { return s.Send(m) }); err != nil {
			return err
		}
		count, err := s.CloseAndRecv()
		if got := string(count.GetValue()); err == nil && got != strconv.Itoa(n*size) {
			err = fmt.Errorf("the server got %s bytes of %d", got, n*size)
		}
		return err
	}
}

func pingPong(size int) work {
	return func(ctx context.Context, conn anyConn, n int) error {
		s, err := openStream(ctx, conn, bothWays, echoStream)
		if err != nil {
			return err
		}
		m := sized(size)
		err = repeat(n, func() error {
			sendErr := s.Send(m)
			back, err := s.Recv()
			return errors.Join(sendErr, err, checkSize(back, size))
		})
		return errors.Join(err, s.CloseSend(), eachReceived(s.Recv, func(*blob) error { return errors.New("a message too many") }))
	}
}
