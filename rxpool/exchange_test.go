package rxpool_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// These benchmarks pass 8 B between two workers on one goroutine, over shared memory, so that
// nothing spins and the work is the same each time. scripts/instructions counts it.

func exchangeRig(b *testing.B) (*ucp.Endpoint, *rxpool.Pool) {
	ucx, receiver := tp.Open(b, tp.Config("sm"), ucp.WorkerConfig{})
	pool, err := rxpool.New(receiver, rxpool.Config{})
	require.NoError(b, err)
	sender, err := ucx.NewWorker(ucp.WorkerConfig{})
	require.NoError(b, err)
	endpoint, err := sender.Connect(receiver.Address(), ucp.EndpointConfig{})
	require.NoError(b, err)
	return endpoint, pool
}

// An op is one Send, Recv and Release.
func BenchmarkExchange(b *testing.B) {
	endpoint, pool := exchangeRig(b)
	ctx, data := context.Background(), make([]byte, 8)
	for range b.N {
		if err := endpoint.Send(ctx, 1, data); err != nil {
			b.Fatal(err)
		}
		m, err := pool.Recv(ctx)
		if err != nil {
			b.Fatal(err)
		}
		m.Release()
	}
}

// An op is one message, of 32 that go through SendBatch and RecvBatch together.
func BenchmarkBatchExchange(b *testing.B) {
	const batch = 32
	endpoint, pool := exchangeRig(b)
	ctx, out, in := context.Background(), make([]ucp.Outgoing, batch), make([]rxpool.Message, batch)
	for i := range out {
		out[i] = ucp.Outgoing{Tag: 1, Data: make([]byte, 8)}
	}
	for range b.N / batch {
		if _, err := endpoint.SendBatch(ctx, out); err != nil {
			b.Fatal(err)
		}
		for left := batch; left > 0; {
			n, err := pool.RecvBatch(ctx, in)
			if err != nil {
				b.Fatal(err)
			}
			rxpool.ReleaseBatch(in[:n])
			left -= n
		}
	}
}
