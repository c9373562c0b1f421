package docs_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// The manual's Go blocks for ucp and rxpool, each in a function that gives it its surroundings.

type handler func(ucp.Tag, []byte)

func withWorker(use func(*ucp.Worker) error) error {
	ucx, err := ucp.NewContext(ucp.Config{Devices: []string{"lo"}})
	if err != nil {
		return err
	}
	defer ucx.Close()
	worker, err := ucx.NewWorker(ucp.WorkerConfig{})
	if err != nil {
		return err
	}
	return use(worker)
}

func send(ctx context.Context, worker *ucp.Worker, address ucp.Address) error {
	endpoint, err := worker.Connect(address, ucp.EndpointConfig{})
	if err != nil {
		return err
	}
	if err := endpoint.Send(ctx, 42, []byte("hello")); err != nil {
		return err
	}
	return endpoint.Close() // waits until the message has left
}

func receive(ctx context.Context, worker *ucp.Worker, handle handler) error {
	pool, err := rxpool.New(worker, rxpool.Config{})
	if err != nil {
		return err
	}
	for {
		m, err := pool.Recv(ctx)
		if err != nil {
			return err // after a *rxpool.LostError you may go on
		}
		handle(m.Tag(), m.Bytes())
		m.Release()
	}
}

func serve(ctx, shutdown context.Context, worker *ucp.Worker, handle handler) error {
	pool, err := rxpool.New(worker, rxpool.Config{Filter: ucp.Exact(42), MaxSize: 1 << 20})
	if err != nil {
		return err
	}
	context.AfterFunc(shutdown, pool.Drain) // Serve then finishes what has arrived
	return pool.Serve(ctx, 4, func(m rxpool.Message, lost error) error {
		if lost != nil {
			slog.Warn("lost a message", "cause", lost)
			return nil
		}
		handle(m.Tag(), m.Bytes())
		return nil
	})
}

func TestSnippetsRun(t *testing.T) {
	run := func(receiver func(heard context.Context, w *ucp.Worker, handle handler) error) error {
		heard, stop := context.WithCancel(tp.Context(t))
		defer stop()
		var got string
		defer func() { require.Equal(t, "hello", got) }()
		return withWorker(func(to *ucp.Worker) error {
			require.NoError(t, withWorker(func(from *ucp.Worker) error { return send(heard, from, to.Address()) }))
			return receiver(heard, to, func(_ ucp.Tag, p []byte) { got = string(p); stop() })
		})
	}
	require.ErrorIs(t, run(receive), context.Canceled)
	require.NoError(t, run(func(heard context.Context, w *ucp.Worker, handle handler) error {
		return serve(tp.Context(t), heard, w, handle)
	}))
}
