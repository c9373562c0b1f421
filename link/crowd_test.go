package link_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
)

// gather connects n peers, each of which uses its connection once, and gives the last.
func gather(t testing.TB, node *link.Node, addr string, n int) (last *link.Peer) {
	for range n {
		last = dial(t, node, addr)
		echoes(t, last, 8, 20*kib, 100*kib)
	}
	return last
}

func TestIdleSocketPeersCostLittle(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"tcp", "tls", "conn"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			if tp.MeasuredApart(t) {
				return
			}
			peers := tp.Rounds(10_000)
			server, addr := echoServer(t, Setup{Transport: transport})
			node := newNode(t, transport, link.Config{})
			gather(t, node, addr, 10)
			memory, descriptors := server.footprint(t), len(tp.Descriptors(t, server.Pid()))
			gather(t, node, addr, peers)
			each := (server.footprint(t) - memory) / peers
			t.Logf("each of %d peers takes %.1f KiB", peers, float64(each)/kib)
			require.Less(t, each, 64*kib)
			require.Len(t, tp.Descriptors(t, server.Pid()), descriptors+peers)
			require.NoError(t, node.Close())
		})
	}
}

// BenchmarkCallAmongIdlePeers sets a server with 10,000 socket peers against one with ten, in
// turns. It gives the median ratio of a call's time, and the share of a core that the crowd takes.
func BenchmarkCallAmongIdlePeers(b *testing.B) {
	for _, transport := range []string{"tcp", "tls"} {
		b.Run(transport, func(b *testing.B) {
			crowded, crowdedAddr := echoServer(b, Setup{Transport: transport})
			_, quietAddr := echoServer(b, Setup{Transport: transport})
			amongMany := gather(b, newNode(b, transport, link.Config{}), crowdedAddr, 10_000)
			amongFew := gather(b, newNode(b, transport, link.Config{}), quietAddr, 10)
			pass := func(p *link.Peer) float64 {
				start := time.Now()
				require.NoError(b, second(Job{N: 1000, Sizes: []int{64}, Calls: true}.run(b.Context(), p, nil)))
				return time.Since(start).Seconds()
			}
			var ratios []float64
			for b.Loop() {
				ratios = append(ratios, pass(amongMany)/pass(amongFew))
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "x-among-ten")
			time.Sleep(3 * time.Second) // until the spare buffers have gone
			b.ReportMetric(100*tp.CPUShare(b, crowded.Pid(), 5*time.Second), "%-idle-CPU")
		})
	}
}
