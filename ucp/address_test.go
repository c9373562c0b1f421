package ucp_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

func TestDamagedAddressIsRefused(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		good := tp.Start(r, tp.Setup{UCX: tp.Config(r.transport)}).Address
		refused := func(a ucp.Address, cause string) {
			r.Helper()
			_, err := r.worker.Connect(a, ucp.EndpointConfig{})
			require.ErrorContains(r, err, cause)
		}
		refused(nil, "empty")
		refused(tp.Start(r, tp.Setup{UCX: native(r.transport)}).Address.Native(), "FromNative")
		refused(ucp.FromNative(nil), "holds no UCX address")
		refused(append(bytes.Clone(good), 0), "damaged")
		refused(append(bytes.Clone(good), make([]byte, mib)...), "over the limit")
		refused(ucp.WithUCXMinor(good, 99), "UCX 1.99")
		refused(ucp.WithUCXMinor(good, 99), "UCX "+ucp.Version())
		random := rand.NewChaCha8([32]byte{8})
		for i := 1; i < len(good); i++ {
			refused(good[:i], "cut short")
			flipped := bytes.Clone(good)
			flipped[i] ^= 1 << (i % 8)
			refused(flipped, "address")
			_, _ = random.Read(flipped)
			refused(flipped, "not a ucxrx address")
		}
	})
}

func TestSettingsThatMustAgree(t *testing.T) {
	t.Parallel()
	for transport, name := range map[string]string{"tcp": "TCP_TX_SEG_SIZE", "sm": "MM_SEG_SIZE"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, transport)
			cfg := tp.Config(transport)
			cfg.Settings = map[string]string{name: "32k"}
			for _, peer := range []*tp.Peer{
				tp.Start(t, tp.Setup{UCX: cfg}),
				tp.Start(t, tp.Setup{UCX: tp.Config(transport)}, "env", "UCX_"+name+"=32768"),
			} {
				_, err := r.worker.Connect(peer.Address, ucp.EndpointConfig{})
				require.ErrorContains(t, err, name+" is 32768 at the peer")

				_, w := tp.Open(t, cfg, ucp.WorkerConfig{})
				ep, err := w.Connect(peer.Address, ucp.EndpointConfig{})
				require.NoError(t, err)
				peer.StartPool(rxpool.Config{Ordered: true})
				msgs := tp.Series(0, 2, 30*kib, mib)
				r.send(ep, msgs...)
				require.Equal(t, msgs, peer.Receive(2))
			}
		})
	}
}

func TestNoCommonTransport(t *testing.T) {
	t.Parallel()
	_, err := newRig(t, "sm").worker.Connect(tp.Start(t, tp.Setup{UCX: tp.Config("tcp")}).Address, ucp.EndpointConfig{})
	require.ErrorIs(t, err, ucp.ErrUnreachable)
	require.ErrorContains(t, err, "a transport that both ends have")
}

// Only intact envelopes reach UCX. The seeds hold no intact one with a usable
// address, since a fuzzer must not be able to make UCX connect anywhere.
func FuzzAddress(f *testing.F) {
	sealed := ucp.WithUCXMinor(ucp.FromNative([]byte("native")), 99)
	for _, seed := range [][]byte{nil, []byte("UCXR"), []byte("GET / HTTP/1.1\r\n"), sealed, sealed[:20], ucp.FromNative(nil)} {
		f.Add(seed)
	}
	_, w := tp.Open(f, tp.Config("sm"), ucp.WorkerConfig{})
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := w.Connect(data, ucp.EndpointConfig{})
		require.Error(t, err)
		if inner := ucp.Address(data).Native(); inner != nil {
			require.True(t, bytes.Contains(data, inner))
		}
		if len(data) > 0 && len(data) < 60*kib {
			require.Equal(t, data, ucp.FromNative(data).Native())
		}
	})
}
