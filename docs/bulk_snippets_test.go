package docs_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// The Go blocks of bulk.md, each in a function that gives it its surroundings.

const blockSize = 4096

func receiveTensor(ctx context.Context, ucx *ucp.Context, worker *ucp.Worker, header *ucp.Buffer, weights []byte) error {
	tensor, err := ucx.Register(weights)
	if err != nil {
		return err
	}
	receive, err := worker.StartRecvParts(ucp.Exact(42),
		ucp.Part{Buffer: header, Len: 32}, ucp.Part{Buffer: tensor, Len: len(weights)})
	if err == nil {
		_, err = receive.Wait(ctx)
	}
	return errors.Join(err, tensor.Close()) // after nil, UCX is done with weights
}

func offerMemory(ctx context.Context, node *link.Node, store *link.Client, memory []byte) error {
	region, err := node.Register(memory, link.Writable)
	if err != nil {
		return err
	}
	reply, err := store.Call(ctx, get, region.Key())
	reply.Release()
	return errors.Join(err, region.Close()) // after nil, no peer reaches memory
}

func writeBlocks(ctx context.Context, m link.Message, file *link.Region) error {
	err := m.From().Write(ctx, file, m.Bytes(), []link.Extent{
		{Local: 7 * blockSize, Remote: 0, Len: blockSize},
		{Local: 2 * blockSize, Remote: blockSize, Len: blockSize},
	})
	if err != nil {
		return err
	}
	return m.Reply(ctx, nil)
}

func TestPartsSnippetRuns(t *testing.T) {
	ucx, worker := tp.Open(t, tp.Config("sm"), ucp.WorkerConfig{})
	_, sender := tp.Open(t, tp.Config("sm"), ucp.WorkerConfig{})
	endpoint, err := sender.Connect(worker.Address(), ucp.EndpointConfig{})
	require.NoError(t, err)
	message := tp.Fill(1, make([]byte, 1032))
	require.NoError(t, endpoint.SendParts(tp.Context(t), 42, message[:8], message[8:]))
	header, err := ucx.NewBuffer(32)
	require.NoError(t, err)
	defer header.Close()
	weights := make([]byte, 1000)
	require.NoError(t, receiveTensor(tp.Context(t), ucx, worker, header, weights))
	require.Equal(t, message, slices.Concat(header.Bytes(), weights))
}

func TestRegionSnippetsRun(t *testing.T) {
	listener := listen(t)
	server, client := newNode(t), newNode(t)
	blocks, memory := tp.Fill(1, make([]byte, 8*blockSize)), make([]byte, 2*blockSize)
	file, err := server.Register(blocks, 0)
	require.NoError(t, err)
	handler := func(ctx context.Context, m link.Message) error { return writeBlocks(ctx, m, file) }
	go func() { _ = server.Serve(listener) }()                 // until Close
	go func() { _ = server.Handle(t.Context(), 1, handler) }() // the same
	require.NoError(t, offerMemory(tp.Context(t), client, client.Client(listener.Addr().String()), memory))
	require.Equal(t, slices.Concat(blocks[7*blockSize:], blocks[2*blockSize:3*blockSize]), memory)
}
