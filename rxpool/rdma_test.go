package rxpool_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// If UCX did not learn that a buffer's pages have gone, an RDMA device would
// write the next message at that address into the old pages, with no error.

// untilAddressesRepeat checks the message that each round returns, until two
// have arrived where an earlier one did.
func (r *rig) untilAddressesRepeat(round func(tag ucp.Tag) (*rxpool.Pool, <-chan error)) {
	seen := make(map[uintptr]bool)
	for tag, reused := ucp.Tag(0), 0; reused < 2; tag++ {
		require.Less(r, int(tag), 50, "no address was reused")
		p, sent := round(tag)
		m, err := p.Recv(tp.Context(r))
		require.Equal(r, outcome{Msg: tp.Msg{Tag: tag, Size: mib}}, judge(r, r.mode, m, err))
		at := uintptr(unsafe.Pointer(&m.Bytes()[0]))
		if seen[at] {
			reused++
		}
		seen[at] = true
		m.Release()
		r.succeeds(sent)
	}
}

func TestReceiveIntoTrimmedBuffer(t *testing.T) {
	t.Parallel()
	everywhere(t, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		p, peer := r.pool(rxpool.Config{Depth: 1, InitialSize: mib}), r.sender()
		r.untilAddressesRepeat(func(tag ucp.Tag) (*rxpool.Pool, <-chan error) {
			tp.Eventually(r, tp.Patience, "the buffer is trimmed", func() bool { return p.Stats().ResidentBytes < 64*kib })
			return p, peer.Send(tp.Msg{Tag: tag, Size: mib})
		})
		require.GreaterOrEqual(r, p.Stats().Trimmed, uint64(2))
	})
}

func TestReceiveIntoRegrownBuffer(t *testing.T) {
	t.Parallel()
	inMode(t, rxpool.Grow, func(r *rig) {
		if tp.RanApart(r.T) {
			return
		}
		cfg, peer := rxpool.Config{Depth: 1}, r.sender()
		p := r.pool(cfg)
		r.untilAddressesRepeat(func(tag ucp.Tag) (*rxpool.Pool, <-chan error) {
			require.NoError(r, p.Close()) // unmaps the buffer that grew in the last round
			p = r.pool(cfg)
			msg := tp.Msg{Tag: tag, Size: mib}
			sent := peer.Send(msg, msg)
			_, lost := r.take(p, 1)
			require.Equal(r, 1, lost)
			return p, sent
		})
	})
}
