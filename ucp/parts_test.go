package ucp_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func (r *rig) register(p []byte) *ucp.Buffer {
	r.Helper()
	b, err := r.context.Register(p)
	require.NoError(r, err)
	r.Cleanup(func() { _ = b.Close() }) // a test may leave sends pending
	return b
}

// scatter gives parts of the two buffers that have the sizes of pieces, and lie apart.
func scatter(buffers [2]*ucp.Buffer, pieces [][]byte) (parts []ucp.Part) {
	end := len(buffers[0].Bytes())
	for i, p := range pieces {
		end -= len(p) + 1
		parts = append(parts, ucp.Part{Buffer: buffers[i/2%2], Offset: end, Len: len(p)})
	}
	return parts
}

func bytesOf(p ucp.Part) []byte { return p.Buffer.Bytes()[p.Offset:][:p.Len] }

func TestPartsAreOneMessage(t *testing.T) {
	t.Parallel()
	inBothErrorModes(t, func(r *rig, cfg ucp.EndpointConfig) {
		peer, ep := r.receiver(cfg)
		peer.Connect(tp.Target{Address: r.worker.Address(), Endpoint: cfg})
		peer.StartPool(rxpool.Config{})
		buffers := [2]*ucp.Buffer{r.buffer(2 * mib), r.register(make([]byte, 2*mib))}
		random := rand.New(rand.NewPCG(1, 2))
		for _, m := range tp.Series(0, 4*len(edgeSizes), edgeSizes...) {
			most := []int{1, 2, 5, 300}[m.Tag%4]
			pieces := tp.Split(random, tp.Fill(m.Tag, make([]byte, m.Size)), most)
			require.NoError(r, ep.SendParts(tp.Context(r), m.Tag, pieces...))

			parts := scatter(buffers, pieces)
			for i, p := range parts {
				copy(bytesOf(p), pieces[i])
			}
			request, err := ep.StartSendParts(m.Tag, parts...)
			require.NoError(r, err)
			require.NoError(r, request.Wait(tp.Context(r)))
			require.Equal(r, []tp.Msg{m, m}, peer.Receive(2))

			parts = scatter(buffers, tp.Split(random, make([]byte, m.Size), most))
			receive, err := r.worker.StartRecvParts(ucp.Exact(m.Tag), parts...)
			require.NoError(r, err)
			sent := peer.Send(m)
			info, err := receive.Wait(tp.Context(r))
			require.NoError(r, err)
			require.Equal(r, m, info)
			var joined []byte
			for _, p := range parts {
				joined = append(joined, bytesOf(p)...)
			}
			require.True(r, tp.Intact(m.Tag, joined), "%+v", m)
			require.NoError(r, tp.Await(r, sent))
		}
		require.NoError(r, buffers[1].Close())
	})
}

func TestPartsTruncateAndCancelAsOneBufferDoes(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		memory := make([]byte, 3*mib)
		b, sender := r.register(memory), tp.Sender(r, r.transport, r.worker)
		for _, half := range []int{50, 10 * kib, mib} {
			parts := []ucp.Part{{Buffer: b, Len: half}, {Buffer: b, Offset: half + 1, Len: half}}
			receive, err := r.worker.StartRecvParts(ucp.Filter{}, parts...)
			require.NoError(r, err)
			require.True(r, receive.Cancel())

			long := tp.Msg{Tag: 9, Size: 2*half + 1}
			receive, err = r.worker.StartRecvParts(ucp.Filter{}, parts...)
			require.NoError(r, err)
			sender.Send(long)
			info, err := receive.Wait(tp.Context(r))
			require.ErrorIs(r, err, ucp.ErrTruncated)
			require.Equal(r, long, info)
			require.Zero(r, memory[half]|slices.Max(memory[2*half+1:]), "bytes outside the parts")
		}
		require.NoError(r, b.Close())
	})
}

func TestCancelledSendPartsKeepsNoPart(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.StartPool(rxpool.Config{Ordered: true})
		msgs := []tp.Msg{{Tag: 1, Size: 8}, {Tag: 2, Size: 8 * mib}}
		r.send(ep, msgs[0])
		peer.Freeze()
		memory := tp.Fill(2, tp.Mapped(r, 8*mib))
		header := slices.Clone(memory[:32])
		err := ep.SendParts(tp.Impatient(r), 2, header, memory[32:mib], nil, slices.Clone(memory[mib:2*mib]), memory[2*mib:])
		require.ErrorIs(r, err, context.DeadlineExceeded)
		require.ErrorIs(r, err, ucp.ErrInFlight)
		clear(header)
		tp.Forbid(r, memory)
		peer.Signal(syscall.SIGCONT)
		require.Equal(r, msgs, peer.Receive(2))
	})
}

func TestRegisteredMemoryIsBackOnlyAfterANilClose(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{})
		memory := tp.Fill(1, tp.Mapped(r, 4*mib))
		b := r.register(memory)
		require.Same(r, &memory[0], &b.Bytes()[0])
		request, err := ep.StartSend(1, b, 0, 4*mib)
		require.NoError(r, err)
		for range 2 {
			require.ErrorContains(r, b.Close(), "in use by 1")
		}
		require.ErrorIs(r, second(ep.StartSend(1, b, 0, 1)), ucp.ErrClosed)
		peer.StartPool(rxpool.Config{})
		require.NoError(r, request.Wait(tp.Context(r)))
		require.NoError(r, b.Close())
		require.True(r, tp.Intact(1, memory), "it is not freed")
		require.Equal(r, []tp.Msg{{Tag: 1, Size: 4 * mib}}, peer.Receive(1))

		b = r.register(memory)
		peer.Freeze()
		request, err = ep.StartSend(1, b, 0, 4*mib)
		require.NoError(r, err)
		peer.Reap()
		require.ErrorIs(r, request.Wait(tp.Context(r)), ucp.ErrPeerGone)
		tp.Eventually(r, tp.Patience, "the memory is back from a dead peer", func() bool { return b.Close() == nil })
	})
}

func TestRegisterChecksTheMemory(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		peer, ep := r.receiver(ucp.EndpointConfig{})
		peer.StartPool(rxpool.Config{})
		file := r.register(tp.ReadOnlyFile(r, 1, mib))
		request, err := ep.StartSend(1, file, 0, mib)
		require.NoError(r, err)
		require.NoError(r, request.Wait(tp.Context(r)))
		require.Equal(r, []tp.Msg{{Tag: 1, Size: mib}}, peer.Receive(1))
		require.ErrorContains(r, second(r.worker.StartRecv(ucp.Filter{}, file, 0, 8)), "read-only")

		memory := tp.Mapped(r, 3*64*kib)
		require.NoError(r, unix.Mprotect(memory[64*kib:128*kib], unix.PROT_READ))
		require.ErrorContains(r, second(r.worker.StartRecv(ucp.Filter{}, r.register(memory), 0, 8)), "read-only")
		require.NoError(r, unix.Mprotect(memory[128*kib:], unix.PROT_NONE))
		require.ErrorContains(r, second(r.context.Register(memory)), "cannot be read at offset 131072")

		require.Empty(r, r.register(nil).Bytes())
		require.NoError(r, r.context.Close())
		require.ErrorIs(r, second(r.context.Register(nil)), ucp.ErrClosed)
	})
}

func TestBadPartsHoldNoBuffer(t *testing.T) {
	t.Parallel()
	r := newRig(t, tp.Transports()[0])
	peer, ep := r.receiver(ucp.EndpointConfig{})
	b, closed := r.register(make([]byte, 8)), r.buffer(8)
	require.NoError(t, closed.Close())
	good := ucp.Part{Buffer: b, Len: 1}
	for cause, parts := range map[string][]ucp.Part{
		"outside the buffer": {good, good, {Buffer: b, Offset: 8, Len: 1}},
		"buffer is nil":      {good, {}},
		"buffer is closed":   {good, {Buffer: closed}},
		"limit of 262144":    slices.Repeat([]ucp.Part{good}, 1<<18+1),
	} {
		require.ErrorContains(t, second(ep.StartSendParts(0, parts...)), cause)
		require.ErrorContains(t, second(r.worker.StartRecvParts(ucp.Filter{}, parts...)), cause)
	}
	require.NoError(t, b.Close())

	data := tp.Fill(1, make([]byte, 1<<18))
	bytes := make([][]byte, len(data))
	for i := range bytes {
		bytes[i] = []byte{data[i]}
	}
	require.ErrorContains(t, ep.SendParts(tp.Context(t), 1, append(bytes, nil)...), "limit of 262144")
	peer.StartPool(rxpool.Config{})
	require.NoError(t, ep.SendParts(tp.Context(t), 1, bytes...))
	require.Equal(t, []tp.Msg{{Tag: 1, Size: len(data)}}, peer.Receive(1))
}

// Go ends a process that forgets memory which it has pinned.
func TestForgottenRegistrationIsCollected(t *testing.T) {
	t.Parallel()
	r := newRig(t, tp.Transports()[0])
	memory := make([]byte, mib)
	left := weak.Make(&memory[0])
	require.NoError(t, second(r.context.Register(memory)))
	tp.Eventually(t, tp.Patience, "the memory is collected", func() bool {
		runtime.GC()
		return left.Value() == nil
	})
}
