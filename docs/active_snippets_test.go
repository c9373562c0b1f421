package docs_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

// The Go blocks of active.md and rma.md, each in a function that gives it its surroundings.

const store, stored = 1, 2

func storeBlock(ctx context.Context, worker *ucp.Worker, endpoint *ucp.Endpoint, block []byte) error {
	request := ucp.Active{ID: store, Header: []byte("block-7"), Reply: true}
	if err := endpoint.SendActive(ctx, request, block); err != nil {
		return err
	}
	answer, err := worker.RecvActive(ctx)
	answer.Release()
	return err
}

func takeBlock(ctx context.Context, worker *ucp.Worker, cache *ucp.Buffer, offsets map[string]int) error {
	m, err := worker.RecvActive(ctx)
	if err != nil {
		return err
	}
	defer m.Release() // refuses the data, unless it has been taken
	offset, known := offsets[string(m.Header())]
	if m.ID() != store || !known || m.Size() > blockSize {
		return errors.New("not a block of ours")
	}
	if err := m.ReadInto(ctx, cache, offset); err != nil {
		return err
	}
	sender, err := m.Sender()
	if err != nil {
		return err
	}
	return sender.SendActive(ctx, ucp.Active{ID: stored}, nil)
}

func TestActiveSnippetsRun(t *testing.T) {
	ucx, server := tp.Open(t, tp.Config("sm"), ucp.WorkerConfig{ActiveMessages: true})
	_, client := tp.Open(t, tp.Config("sm"), ucp.WorkerConfig{ActiveMessages: true})
	endpoint, err := client.Connect(server.Address(), ucp.EndpointConfig{})
	require.NoError(t, err)
	cache, err := ucx.NewBuffer(2 * blockSize)
	require.NoError(t, err)
	defer cache.Close()
	taken := tp.Blocked(t, func(ctx context.Context) error {
		return takeBlock(ctx, server, cache, map[string]int{"block-7": blockSize})
	})
	require.NoError(t, storeBlock(tp.Context(t), client, endpoint, tp.Fill(1, make([]byte, blockSize))))
	require.NoError(t, tp.Await(t, taken))
	require.True(t, tp.Intact(1, cache.Bytes()[blockSize:]))
}

func exposeTable(ucx *ucp.Context) (*ucp.Buffer, ucp.Key, error) {
	table, err := ucx.NewSharedBuffer(1 << 20)
	if err != nil {
		return nil, nil, err
	}
	key, err := ucx.Expose(table) // send the key in any message
	return table, key, err
}

func writeRow(ctx context.Context, endpoint *ucp.Endpoint, key ucp.Key, row *ucp.Buffer) error {
	table, err := endpoint.Remote(ctx, key)
	if err != nil {
		return err
	}
	defer table.Close()
	if _, err := table.StartPut(4096, row, 0, 512); err != nil { // 512 bytes of row, to offset 4096
		return err
	}
	return endpoint.Flush(ctx) // now they are there
}

func TestRMASnippetsRun(t *testing.T) {
	cfg := tp.Config("sm")
	cfg.RMA = true
	ownerContext, owner := tp.Open(t, cfg, ucp.WorkerConfig{})
	ucx, writer := tp.Open(t, cfg, ucp.WorkerConfig{})
	table, key, err := exposeTable(ownerContext)
	require.NoError(t, err)
	defer table.Close()
	endpoint, err := writer.Connect(owner.Address(), ucp.EndpointConfig{})
	require.NoError(t, err)
	row, err := ucx.Register(tp.Fill(1, make([]byte, 512)))
	require.NoError(t, err)
	defer row.Close()
	require.NoError(t, writeRow(tp.Context(t), endpoint, key, row))
	require.True(t, tp.Intact(1, table.Bytes()[4096:][:512]))
}
