package socket

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Memory that has been taken back is overwritten, which must not show in what is written.
func TestOutboxWritesWhatItWasGiven(t *testing.T) {
	type loan struct {
		carrier.Memory
		bytes []byte
	}
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	noise := func(bits int) []byte {
		p := make([]byte, random.IntN(1<<random.IntN(bits+1)))
		_, _ = source.Read(p) // never fails
		return p
	}
	o := outbox{pool: newPool(t)}
	var want, written []byte
	var loans []*loan
	write := func(most int) {
		p := slices.Concat(o.front(nil, most)...)
		written = append(written, p...)
		o.advance(len(p))
	}
	for range 3000 {
		var payload []byte
		switch h := wire.Message.With(1); random.IntN(5) {
		case 0, 1:
			data := noise(16)
			copy(o.frame(h, len(data)), data)
			want, payload = wire.Grow(slices.Grow(want, wire.Length(len(data))), h, len(data))
			copy(payload, data)
		case 2:
			l := &loan{bytes: noise(18)}
			var err error
			l.Region, err = carrier.NewRegion(l.bytes)
			require.NoError(t, err)
			cut := random.IntN(len(l.bytes) + 1)
			require.NoError(t, o.chunk(7, &l.Memory, [][]byte{l.bytes[:cut], l.bytes[cut:]}))
			want, payload = wire.Grow(slices.Grow(want, wire.Length(len(l.bytes))), wire.Chunk.With(7), len(l.bytes))
			copy(payload, l.bytes)
			loans = append(loans, l)
		case 3:
			write(random.IntN(1 << random.IntN(21)))
		}
		if len(loans) > 2 {
			l := loans[0]
			require.Equal(t, o.holds(&l.Memory), l.Region.Close() != nil)
			o.takeBack(&l.Memory)
			require.NoError(t, l.Region.Close())
			clear(l.bytes)
			loans = loans[1:]
		}
		require.Equal(t, len(want)-len(written), o.size())
	}
	for o.size() > 0 {
		write(1 << 20)
	}
	o.advance(0)
	require.True(t, bytes.Equal(want, written))
	require.Zero(t, o.borrowed)
}
