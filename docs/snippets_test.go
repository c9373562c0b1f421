package docs_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"testing"
	"time"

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

func sendLast(ctx context.Context, endpoint *ucp.Endpoint, result []byte) error {
	if err := endpoint.Send(ctx, 42, result); err != nil {
		return err
	}
	return endpoint.Flush(ctx) // after nil, it arrives even if this process exits
}

func connectToC(worker *ucp.Worker, theirs []byte) (*ucp.Endpoint, error) {
	// The worker's context has ucp.Config{NativePeers: true}.
	endpoint, err := worker.Connect(ucp.FromNative(theirs), ucp.EndpointConfig{NoFailureDetection: true})
	return endpoint, err
}

func TestNativeAndFlushSnippetsRun(t *testing.T) {
	cfg := ucp.Config{Devices: []string{"lo"}, NativePeers: true}
	_, receiver := tp.Open(t, cfg, ucp.WorkerConfig{})
	_, sender := tp.Open(t, cfg, ucp.WorkerConfig{})
	pool, err := rxpool.New(receiver, rxpool.Config{})
	require.NoError(t, err)
	endpoint, err := connectToC(sender, receiver.Address().Native())
	require.NoError(t, err)
	require.NoError(t, sendLast(tp.Context(t), endpoint, []byte("result")))
	m, err := pool.Recv(tp.Context(t))
	require.NoError(t, err)
	defer m.Release()
	require.Equal(t, "result", string(m.Bytes()))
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

func answerClients(ctx context.Context, worker *ucp.Worker, pool *rxpool.Pool, answer func([]byte) []byte) error {
	const joining = 1 << 63 // in the tag of a client's first message, which holds its address
	clients := make(map[ucp.Tag]*ucp.Endpoint)
	for {
		m, err := pool.Recv(ctx)
		id := m.Tag() &^ joining
		switch {
		case errors.Is(err, ucp.ErrClosed) || ctx.Err() != nil:
			m.Release()
			return err
		case err == nil && m.Tag()&joining != 0:
			maps.DeleteFunc(clients, func(_ ucp.Tag, c *ucp.Endpoint) bool { return c == nil || c.Err() != nil })
			clients[id], err = worker.Connect(m.Bytes(), ucp.EndpointConfig{Linger: -1})
		case err == nil && clients[id] != nil:
			limit, cancel := context.WithTimeout(ctx, 5*time.Second)
			if err = clients[id].Send(limit, id, answer(m.Bytes())); err != nil {
				_ = clients[id].Close() // it has gone, or does not read
			}
			cancel()
		}
		m.Release()
		if err != nil {
			slog.Warn("going on", "cause", err)
		}
	}
}

func TestServerSnippetAnswers(t *testing.T) {
	ctx := tp.Context(t)
	_, server := tp.Open(t, ucp.Config{Devices: []string{"lo"}}, ucp.WorkerConfig{})
	pool, err := rxpool.New(server, rxpool.Config{})
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- answerClients(ctx, server, pool, bytes.ToUpper) }()
	for id := range ucp.Tag(2) {
		require.NoError(t, withWorker(func(client *ucp.Worker) error {
			answers, err := rxpool.New(client, rxpool.Config{})
			require.NoError(t, err)
			endpoint, err := client.Connect(server.Address(), ucp.EndpointConfig{})
			require.NoError(t, err)
			require.NoError(t, endpoint.Send(ctx, 1<<63|id, client.Address()))
			require.NoError(t, endpoint.Send(ctx, id, []byte("hello")))
			m, err := answers.Recv(ctx)
			defer m.Release()
			require.Equal(t, "HELLO", string(m.Bytes()))
			return err
		}))
	}
	require.NoError(t, pool.Close())
	require.ErrorIs(t, <-served, ucp.ErrClosed)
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
