package contender

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
)

func TestLinkSampleGivesEachCallerSeveralCalls(t *testing.T) {
	const callers = 50
	ctx := tp.Context(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	ours, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	crew := harness.Join(Open, ours)
	defer crew.Close()
	theirs, err := listener.Accept()
	require.NoError(t, err)
	served := make(chan error, 1)
	go func() { served <- harness.Serve(ctx, Open, theirs) }()

	s, err := crew.Sample(ctx, harness.Entry{
		Work:      harness.Work{Test: harness.Latency, Transport: harness.SHM, Size: 8},
		Contender: harness.Link,
		Variant:   harness.Variant{Callers: callers},
	}, time.Millisecond)
	require.NoError(t, err)
	require.NoError(t, <-served)
	calls := s.Messages / 2
	assert.Zero(t, calls%callers)
	assert.GreaterOrEqual(t, calls/callers, int64(4))
}
