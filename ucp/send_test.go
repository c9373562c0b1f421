package ucp_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// edgeSizes lie on both sides of each change in how a message is sent.
var edgeSizes = []int{0, 1, 64, 65, 92, 93, 8 * kib, 16 * kib, 16*kib + 1, 64 * kib, mib + 1}

func TestEveryWayToSendKeepsBytesAndOrder(t *testing.T) {
	t.Parallel()
	inBothErrorModes(t, func(r *rig, cfg ucp.EndpointConfig) {
		peer, ep := r.receiver(ucp.EndpointConfig{NoFailureDetection: cfg.NoFailureDetection, Linger: tp.Patience})
		peer.StartPool(rxpool.Config{Ordered: true, Depth: 1000})
		msgs := append(tp.Series(0, 22, edgeSizes...), tp.Series(100, 500, 8, 0, 64)...)

		r.send(ep, msgs...)
		require.Equal(r, msgs, peer.Receive(len(msgs)))

		batch := make([]ucp.Outgoing, len(msgs))
		for i, m := range msgs {
			batch[i] = ucp.Outgoing{Tag: m.Tag, Data: tp.Fill(m.Tag, make([]byte, m.Size))}
		}
		sent, err := ep.SendBatch(tp.Context(r), batch)
		require.NoError(r, err)
		require.Equal(r, len(msgs), sent)
		require.Equal(r, msgs, peer.Receive(len(msgs)))

		b, off := r.buffer(4*mib), 0
		var last ucp.Request
		for _, m := range batch {
			copy(b.Bytes()[off:], m.Data)
			last, err = ep.StartSend(m.Tag, b, off, len(m.Data))
			require.NoError(r, err)
			off += len(m.Data)
		}
		require.NoError(r, ep.Flush(tp.Context(r)))
		require.NoError(r, b.Close(), "Flush has waited for every send")
		require.NoError(r, last.Wait(tp.Context(r)))
		require.NoError(r, last.Wait(tp.Context(r)))
		require.Equal(r, msgs, peer.Receive(len(msgs)))
		require.NoError(r, ep.Close())
	})
}

func TestTransportsNamesUCXsChoice(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		_, ep := r.receiver(ucp.EndpointConfig{})
		want := map[string]string{"sm": "(sysv|posix)", "tcp": "tcp", "rc": `rc_\w+`}[r.transport]
		if r.transport == "sm" && tp.UsesDevice(r.transport) {
			want += ` rc_\w+`
		}
		require.Regexp(r, "^"+want+"$", strings.Join(ep.Transports(), " "))
	})
}

func TestDefaultsKeepSharedMemory(t *testing.T) {
	t.Parallel()
	_, w := tp.Open(t, ucp.Config{}, ucp.WorkerConfig{})
	ep, err := w.Connect(tp.Start(t, tp.Setup{}).Address, ucp.EndpointConfig{})
	require.NoError(t, err)
	require.Subset(t, []string{"sysv", "posix"}, ep.Transports())
	require.NotEmpty(t, ep.Transports())
}

func TestWorkerSendsToItself(t *testing.T) {
	t.Parallel()
	r := &rig{T: t}
	r.context, r.worker = tp.Open(t, ucp.Config{}, ucp.WorkerConfig{})
	ep, err := r.worker.Connect(r.worker.Address(), ucp.EndpointConfig{})
	require.NoError(t, err)
	b := r.buffer(2 * mib)
	for _, m := range tp.Series(0, len(edgeSizes), edgeSizes...) {
		receive, err := r.worker.StartRecv(ucp.Filter{}, b, 0, 2*mib)
		require.NoError(t, err)
		r.send(ep, m)
		info, err := receive.Wait(tp.Context(t))
		require.NoError(t, err)
		require.Equal(t, m, info)
		require.True(t, tp.Intact(m.Tag, b.Bytes()[:m.Size]))
	}
}

// UCX reads a small slice in place, so one that has to wait must be copied in time.
func TestSmallSendsThatHaveToWaitKeepTheirBytes(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.StartPool(rxpool.Config{Ordered: true})
		sizes, p := []int{8, 200, 8 * kib, 16 * kib}, make([]byte, 16*kib)
		msgs := tp.Series(0, len(sizes), sizes...)
		r.send(ep, msgs...) // the endpoint learns which sizes go inline
		peer.Freeze()
		for waited := 0; waited < 2*len(sizes); {
			require.Less(r, len(msgs), 100_000, "the transport never fills")
			m := tp.Msg{Tag: ucp.Tag(len(msgs)), Size: sizes[len(msgs)%len(sizes)]}
			if err := ep.Send(tp.Impatient(r), m.Tag, tp.Fill(m.Tag, p[:m.Size])); err != nil {
				require.ErrorIs(r, err, ucp.ErrInFlight)
				waited++
			}
			clear(p)
			msgs = append(msgs, m)
		}
		peer.Signal(syscall.SIGCONT)
		require.Equal(r, msgs, peer.Receive(len(msgs)))
	})
}
