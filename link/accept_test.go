package link_test

import (
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

func (r *rig) accept() *link.Peer {
	r.Helper()
	p, err := r.node.Accept(tp.Context(r))
	require.NoError(r, err)
	return p
}

// readJob answers a Job's calls, and counts its messages, until the peer ends.
func readJob(ctx context.Context, p *link.Peer) (n int, err error) {
	for ; ; n++ {
		m, err := p.Recv(ctx)
		if err != nil {
			return n, err
		}
		if m.From() != p || !tp.Intact(ucp.Tag(n), m.Bytes()) {
			return n, fmt.Errorf("message %d from %s is wrong", n, p.Name())
		}
		if m.IsCall() {
			_ = m.Reply(ctx, m.Bytes()) // the caller sees a failure
		}
		m.Release()
	}
}

func TestPeerThatNobodyReadsIsHeldBackAlone(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{MaxSize: mib, MaxBytes: 2 * mib}, func(r *rig) {
		read := func(p *link.Peer, want int) <-chan error {
			return later(func() error {
				if n, err := readJob(tp.Context(r), p); n != want || err != io.EOF { //nolint:errorlint // it is the very value
					return fmt.Errorf("after %d messages from %s: %w", n, p.Name(), err)
				}
				return nil
			})
		}
		jobs := []Job{
			{N: 200, Sizes: []int{8, 5 * kib}}, {N: 10, Sizes: []int{mib}}, // these two go unread, and fill their window and MaxBytes
			{N: 60, Sizes: edgeSizes}, {N: 60, Sizes: edgeSizes, Calls: true},
		}
		var clients []child
		var peers []*link.Peer
		var sent, readers []<-chan error
		for i, job := range jobs {
			c, _ := r.client(fmt.Sprint(i))
			clients, peers, sent = append(clients, c), append(peers, r.accept()), append(sent, c.run(job))
			if i == 1 {
				tp.Eventually(r, tp.Patience, "the budget is full", func() bool { return link.Asks(r.node) == 1 })
			} else if i > 1 {
				readers = append(readers, read(peers[i], job.N))
			}
		}
		r.succeeds(sent[2])
		r.succeeds(sent[3])
		require.LessOrEqual(r, r.node.Stats().PeakQueuedBytes, 2*mib+len(readers)*mib+len(jobs)*264*kib)
		for i := range 2 {
			require.Empty(r, sent[i])
			require.NoError(r, peers[i].Err())
			readers = append(readers, read(peers[i], jobs[i].N))
			r.succeeds(sent[i])
		}
		for _, c := range clients {
			r.succeeds(c.start("Close"))
		}
		for _, reader := range readers {
			r.succeeds(reader)
		}
		require.Zero(r, r.node.Stats().QueuedBytes)
	})
}

func TestAcceptGivesClientsThatAreThereOrLeftMessages(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		_, addr := echoServer(r, Setup{Transport: r.transport})
		dial(r, r.node, addr) // a server is no client
		c := startChild(r, Setup{Name: "client", Transport: r.transport})
		var peers []*link.Peer
		for messages := range 3 {
			r.succeeds(c.dial(r.addr))
			peers = append(peers, r.peer("client"))
			r.succeeds(c.run(Job{N: messages, Sizes: []int{8}}))
			r.succeeds(c.start("HangUp"))
			tp.Await(r, peers[messages].Done())
		}
		require.Same(r, peers[1], r.recv().From(), "Recv is not kept from them")
		require.Same(r, peers[2], r.accept())
		n, err := readJob(tp.Context(r), peers[2])
		require.Equal(r, 2, n)
		require.Equal(r, io.EOF, err)

		require.ErrorIs(r, second(r.node.Accept(tp.Impatient(r))), context.DeadlineExceeded)
		accepted := tp.Blocked(r, func(ctx context.Context) error { return second(r.node.Accept(ctx)) })
		r.succeeds(c.dial(r.addr))
		r.succeeds(accepted)

		p := r.peer("client")
		waits := []<-chan error{
			tp.Blocked(r, func(ctx context.Context) error { return second(r.node.Accept(ctx)) }),
			tp.Blocked(r, func(ctx context.Context) error { return second(p.Recv(ctx)) }),
		}
		require.NoError(r, r.node.Close())
		for _, wait := range waits {
			require.ErrorIs(r, tp.Await(r, wait), ucp.ErrClosed)
		}
	})
}

func TestEachMessageGoesToOneOfTheReceivers(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		ctx, stop := context.WithCancel(tp.Context(r))
		defer stop()
		job, got := Job{N: tp.Rounds(40_000), Sizes: []int{8, 8, 8, 100, 2 * kib, 70 * kib}}, make(chan int)
		var receivers []<-chan error
		for _, recv := range []func(context.Context) (link.Message, error){p.Recv, p.Recv, r.node.Recv} {
			receivers = append(receivers, later(func() error {
				for {
					m, err := recv(ctx)
					if err != nil {
						return err
					}
					got <- len(m.Bytes())
					m.Release()
				}
			}))
		}
		sent, bytes := c.run(job), 0
		for range job.N {
			bytes += tp.Await(r, got)
		}
		r.succeeds(sent)
		stop()
		for _, receiver := range receivers {
			require.ErrorIs(r, tp.Await(r, receiver), context.Canceled)
		}
		require.EqualValues(r, p.Stats().BytesReceived, bytes)
	})
}
