package ucp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

// BenchmarkContextAndConnect times all that comes before a first message has left. For the default
// devices, run it in a network namespace of its own, with UCXRX_TEST_DEFAULTS=1 and no UCX_ variable.
func BenchmarkContextAndConnect(b *testing.B) {
	for _, route := range []tp.Route{{Transport: "sm"}, tp.OverTCP} {
		b.Run(route.Transport, func(b *testing.B) {
			peer := withPool(route.Start(b, ucp.WorkerConfig{}))
			peer.Sink()
			ctx := tp.Context(b)
			for b.Loop() {
				c, err := ucp.NewContext(ucp.Config{})
				require.NoError(b, err)
				w, err := c.NewWorker(ucp.WorkerConfig{})
				require.NoError(b, err)
				ep, err := w.Connect(peer.Address, ucp.EndpointConfig{})
				require.NoError(b, err)
				require.NoError(b, ep.Send(ctx, 1, nil))
				require.NoError(b, ep.Flush(ctx))
				b.StopTimer()
				require.NoError(b, c.Close())
				b.StartTimer()
			}
		})
	}
}
