package ucp_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/ucp"
)

// The ids that testdata/active.c acts on.
const (
	idEager = 10 + iota
	idRendezvous
	idRefuse
	idAllocate
	idMap
	idDuplicate
)

// ask returns the header and data of the C peer's answer.
func (c *cPeer) ask(a ucp.Active, data []byte) (header, answer []byte) {
	c.Helper()
	require.NoError(c, c.ep.SendActive(tp.Context(c), a, data))
	m := c.recvActive()
	defer m.Release()
	require.Equal(c, a.ID, m.ID())
	answer, err := m.Data(tp.Context(c))
	require.NoError(c, err)
	sender, err := m.Sender()
	require.NoError(c, err)
	require.Same(c, c.ep, sender)
	return bytes.Clone(m.Header()), bytes.Clone(answer)
}

func TestCPeerExchangesActiveMessages(t *testing.T) {
	withCPeers(t, "active", withInbox, func(c *cPeer, detectsFailure bool) {
		for i, id := range []uint16{0, 1, 2, 65535, idEager, idRendezvous} {
			for _, size := range []int{0, 8, 4 * kib, 40 * kib, 300*kib + 1} {
				a := ucp.Active{ID: id, Header: tp.Fill(1, make([]byte, size%300)), Reply: i%2 == 1}
				data := tp.Fill(ucp.Tag(id), make([]byte, size))
				header, answer := c.ask(a, data)
				require.Equal(c, a.Header, header)
				require.True(c, bytes.Equal(data, answer), "id %d, size %d", id, size)
			}
		}

		err := c.ep.SendActive(tp.Context(c), ucp.Active{ID: idRefuse}, make([]byte, mib))
		require.ErrorIs(c, err, ucp.ErrRefused)
		require.NoError(c, second(c.ep.StartSendActive(ucp.Active{ID: idRefuse}, c.buffer(mib), 0, mib)))
		require.NoError(c, c.ep.Flush(tp.Context(c)))

		// The C peer goes on only when our refusal has ended its send.
		require.NoError(c, c.ep.SendActive(tp.Context(c), ucp.Active{ID: idRendezvous}, make([]byte, mib)))
		c.recvActive().Release()
		c.ask(ucp.Active{}, nil)

		if detectsFailure {
			c.freeze()
			sent := tp.Blocked(c, sendActive(c.ep, mib))
			c.kill()
			require.ErrorIs(c, tp.Await(c, sent), ucp.ErrPeerGone)
		}
	})
}

func extentHeader(start uint64, size int) []byte {
	return binary.NativeEndian.AppendUint64(binary.NativeEndian.AppendUint64(nil, start), uint64(size))
}

func TestCPeerExchangesRMA(t *testing.T) {
	const size = 300*kib + 2
	withCPeers(t, "active", func(s *tp.Setup) { withInbox(s); withRMA(s) }, func(c *cPeer, detectsFailure bool) {
		for _, kind := range tp.Memories {
			b := c.memory(kind, size)
			tp.Fill(1, b.Bytes()[:size/2])
			key, err := c.context.Expose(b)
			require.NoError(c, err)
			native, start, n := key.Native()
			c.ask(ucp.Active{ID: idDuplicate, Header: extentHeader(start, n)}, native)
			require.True(c, tp.Intact(1, b.Bytes()[size/2:]), kind)
		}

		var remote *ucp.Remote
		from, to := c.buffer(size), c.buffer(size)
		for _, id := range []uint16{idAllocate, idMap} {
			header, native := c.ask(ucp.Active{ID: id, Header: extentHeader(0, size)}, nil)
			remote = c.remote(c.ep, ucp.KeyFromNative(native, binary.NativeEndian.Uint64(header), size))
			tp.Fill(ucp.Tag(id), from.Bytes())
			require.NoError(c, second(remote.StartPut(0, from, 0, size)))
			require.NoError(c, c.ep.Flush(tp.Context(c)))
			c.wait(remote.StartGet(0, to, 0, size))
			require.True(c, tp.Intact(ucp.Tag(id), to.Bytes()))
		}

		if detectsFailure {
			c.freeze()
			c.kill()
			c.failsUntilGone(c.ep, remote, to)
		}
	})
}

// A C program can make a key without the feature, and then ignores puts and gets.
func TestCPeerWithoutRMAIsAnError(t *testing.T) {
	t.Parallel()
	program := buildC(t, "active")
	c := &cPeer{rig: (&rig{T: t, transport: "tcp"}).with(func(s *tp.Setup) { withInbox(s); withRMA(s); withNativePeers(s) })}
	c.setup.UCX.RMA = false
	c.start(program, "listen", "peer", "-")
	var err error
	c.ep, err = c.worker.Dial(tp.Context(t), "127.0.0.1:"+c.readLine(), ucp.EndpointConfig{
		ConnectTimeout: tp.Scaled(tp.Patience, time.Second), Linger: -1,
	})
	require.NoError(t, err)
	header, native := c.ask(ucp.Active{ID: idMap, Header: extentHeader(0, 8)}, nil)
	key := ucp.KeyFromNative(native, binary.NativeEndian.Uint64(header), 8)
	_, err = c.ep.Remote(tp.Scaled(tp.Within(t, 200*time.Millisecond), t.Context()), key)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "UCP_FEATURE_RMA")
}
