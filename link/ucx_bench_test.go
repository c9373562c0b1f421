//go:build linux && cgo && !ucxrx_noucx

package link_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// BenchmarkCallAgainstPool sets a call of 8 B against a round trip through pools, over shared memory.
func BenchmarkCallAgainstPool(b *testing.B) {
	d := tp.NewDuplex(b, tp.Setup{UCX: tp.Config("sm")}, rxpool.Config{})
	d.Peer.Answer(8)
	tp.Contest{Ours: newRival(b, "sm", "Echo").calls(), Base: d.RoundTrips(8)}.Run(b)
}

// postedReceives are the least that moving bytes between two places takes: an empty
// message says that a plain receive is posted, and the peer sends it a Buffer.
func postedReceives(b *testing.B, transport string, size int) tp.Work {
	d := tp.NewDuplex(b, tp.Setup{UCX: tp.Config(transport)}, rxpool.Config{Filter: ucp.Filter{Mask: tp.AnswerTag}})
	d.Peer.Answer(size)
	buffer, err := d.Context.NewBuffer(size)
	require.NoError(b, err)
	b.Cleanup(func() { _ = buffer.Close() }) // a failure may leave a receive pending
	return tp.Each(func(ctx context.Context) error {
		receive, err := d.Worker.StartRecv(ucp.Exact(tp.AnswerTag), buffer, 0, size)
		if err != nil {
			return err
		}
		return errors.Join(d.Endpoint.Send(ctx, 0, nil), second(receive.Wait(ctx)))
	})
}

// BenchmarkTransferAgainstPostedReceive sets Read and Write against postedReceives.
func BenchmarkTransferAgainstPostedReceive(b *testing.B) {
	for _, direction := range []string{"Read", "Write"} {
		for _, transport := range tp.Transports() {
			for _, size := range []int{mib, 64 * mib} {
				b.Run(fmt.Sprint(direction, "/", transport, "/", size/mib, "MiB"), func(b *testing.B) {
					ours := newRival(b, transport, "Echo").transfers(b, direction, size, whole(size))
					tp.Contest{Ours: ours, Base: postedReceives(b, transport, size), Target: 1.25}.Run(b)
				})
			}
		}
	}
}
