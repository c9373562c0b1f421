package link_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ucxrx/ucxrx/internal/testlink"
	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// Mix is a seeded series of messages with tags below mixTags. Most are small, so that packs mix them.
type Mix struct {
	Seed uint64
	N    int
}

const mixTags = 4

func (m Mix) messages() (all []tp.Msg) {
	random := rand.New(rand.NewPCG(m.Seed, 0))
	for range m.N {
		size := random.IntN(100)
		if random.IntN(40) == 0 {
			size = edgeSizes[random.IntN(len(edgeSizes)-4)]
		}
		all = append(all, tp.Msg{Tag: ucp.Tag(random.IntN(mixTags)), Size: size})
	}
	return all
}

// Mix sends the series beside calls with deadlines, which have tag 0 too.
func (r *remote) Mix(mix Mix, _ *bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), tp.Patience)
	defer cancel()
	p := r.peer.Load()
	called := later(func() error {
		for range mix.N / 100 {
			reply, err := p.Call(ctx, 0, []byte("call"))
			if err != nil {
				return err
			}
			reply.Release()
		}
		return nil
	})
	for i, m := range mix.messages() {
		if err := p.Send(ctx, uint32(m.Tag), tp.Fill(ucp.Tag(i), make([]byte, m.Size))); err != nil {
			return err
		}
	}
	return <-called
}

// expect receives the series' messages that have this tag, and holds each until it has had the next.
func (m Mix) expect(ctx context.Context, tag uint32, recv func(context.Context) (link.Message, error)) error {
	var held link.Message
	defer func() { held.Release() }()
	for i, want := range m.messages() {
		if uint32(want.Tag) != tag {
			continue
		}
		got, err := recv(ctx)
		if err != nil {
			return err
		}
		held.Release()
		held = got
		if got.Tag() != tag || got.IsCall() || len(got.Bytes()) != want.Size || !tp.Intact(ucp.Tag(i), got.Bytes()) {
			return fmt.Errorf("message %d is wrong", i)
		}
	}
	return nil
}

func openMailbox(t testing.TB, p *link.Peer, tag uint32, limit int) *link.Mailbox {
	b, err := p.Mailbox(tag, limit)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func TestMailboxesTakeTheirOwnAndHoldNothingBack(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{MaxSize: 128 * kib, MaxBytes: 256 * mib}, func(r *rig) {
		c, p := r.client("mixer")
		ctx, mix := tp.Context(r), Mix{Seed: 1, N: tp.Rounds(200_000)}
		read, alsoRead, unread := openMailbox(r, p, 0, 1<<30), openMailbox(r, p, 1, 1<<30), openMailbox(r, p, 2, 1<<30)
		calls := 0
		recvOrAnswer := func(ctx context.Context) (link.Message, error) {
			m, err := r.node.Recv(ctx)
			for ; err == nil && m.IsCall(); m, err = r.node.Recv(ctx) {
				if _, timed := m.Deadline(); timed && string(m.Bytes()) == "call" && m.Reply(ctx, nil) == nil {
					calls++
				}
				m.Release()
			}
			return m, err
		}
		sent := tp.Go(c.Process, "Mix", mix, new(bool))
		results := []<-chan error{
			later(func() error { return mix.expect(ctx, 0, read.Recv) }),
			later(func() error { return mix.expect(ctx, 1, alsoRead.Recv) }),
			sent,
		}
		require.NoError(r, mix.expect(ctx, 3, recvOrAnswer))
		for ; calls < mix.N/100; calls++ {
			require.NoError(r, r.recv().Reply(ctx, nil))
		}
		for _, result := range results {
			r.succeeds(result)
		}
		r.succeeds(c.start("Close"))
		require.NoError(r, mix.expect(ctx, 2, unread.Recv))
		require.ErrorIs(r, second(unread.Recv(ctx)), io.EOF)
		require.Zero(r, r.node.Stats().QueuedBytes)
	})
}

// Tagged is a Job of plain messages with another tag than theTag.
type Tagged struct {
	Tag     uint32
	N, Size int
}

func (r *remote) SendTagged(j Tagged, _ *bool) error {
	for i := range j.N {
		if err := r.peer.Load().Send(context.Background(), j.Tag, filled(ucp.Tag(i), j.Size)); err != nil {
			return err
		}
	}
	return nil
}

func (c child) send(j Tagged) <-chan error { return tp.Go(c.Process, "SendTagged", j, new(bool)) }

// expect receives all of j.
func (r *rig) expect(j Tagged, recv func(context.Context) (link.Message, error)) {
	r.Helper()
	for i, ctx := 0, tp.Context(r); i < j.N; i++ {
		m, err := recv(ctx)
		require.NoError(r, err)
		require.True(r, m.Tag() == j.Tag && len(m.Bytes()) == j.Size && tp.Intact(ucp.Tag(i), m.Bytes()), "message %d", i)
		m.Release()
	}
}

// roundTrip has the client hear all that was sent to it before, and shows that calls pass.
func (r *rig) roundTrip(c child) {
	called := c.call(Timed{})
	require.NoError(r, r.recv().Reply(tp.Context(r), nil))
	r.succeeds(called)
}

func TestFullMailboxHoldsItsSenderBackAlone(t *testing.T) {
	t.Parallel()
	withDefaults(t, func(r *rig) {
		c, p := r.client("flooder")
		for _, size := range []int{100, 10_000, 250_000} {
			b, job := openMailbox(r, p, theTag, mib), Tagged{Tag: theTag, N: min(10_000_000/size, 20_000), Size: size}
			r.roundTrip(c)
			sent, full := c.send(job), (mib+size+15)/(size+16)
			tp.Eventually(r, tp.Patience, "it fills", func() bool { return b.Len() >= full })
			r.roundTrip(c)
			require.Equal(r, full, b.Len())
			require.GreaterOrEqual(r, r.node.Stats().QueuedBytes, full*size)
			require.Empty(r, sent)
			r.expect(job, b.Recv)
			r.succeeds(sent)
			b.Close()
		}
		require.Equal(r, link.Stats{PeakQueuedBytes: r.node.Stats().PeakQueuedBytes}, r.node.Stats(), "nothing is dropped or left")
	})
}

func TestMailboxThatIsClosedEarlyHoldsNoLaterOneBack(t *testing.T) {
	t.Parallel()
	withDefaults(t, func(r *rig) {
		c, p := r.client("client")
		early, strays := openMailbox(r, p, 1, 64*kib), Tagged{Tag: 1, N: 2000, Size: kib}
		r.roundTrip(c) // or some would go as for the inbox, whose credit could then be up to an eighth short
		sent := c.send(strays)
		r.expect(Tagged{Tag: 1, N: 10, Size: kib}, early.Recv)
		early.Close()
		tp.Eventually(r, tp.Patience, "the rest fills the inbox", func() bool { return r.node.Stats().QueuedBytes > 250*kib })

		for _, job := range []Tagged{{Tag: 2, N: 2000, Size: kib}, {Tag: 3, N: 3, Size: mib}} {
			b := openMailbox(r, p, job.Tag, 64*kib)
			alsoSent := c.send(job)
			r.expect(job, b.Recv)
			r.succeeds(alsoSent)
		}
		require.Empty(r, sent)

		for i := 10 + int(p.Stats().Drops.Abandoned); i < strays.N; i++ { // all that the mailbox did not have
			m, err := r.node.Recv(tp.Context(r))
			require.NoError(r, err)
			require.True(r, tp.Intact(ucp.Tag(i), m.Bytes()), "message %d", i)
			m.Release()
		}
		r.succeeds(sent)
	})
}

func TestReadersMoveWhileOthersFillTheBudget(t *testing.T) {
	t.Parallel()
	withDefaults(t, func(r *rig) {
		const maxBytes, size = 256 * mib, 64 * mib
		c, p := r.client("client")
		hoard := openMailbox(r, p, 9, math.MaxInt)
		other, _ := r.client("unread")
		r.roundTrip(c)
		r.succeeds(other.send(Tagged{N: 1, Size: size}))
		c.send(Tagged{Tag: 9, N: 5, Size: size})
		tp.Eventually(r, tp.Patience, "the budget is full", func() bool { return hoard.Len() == 3 && link.Asks(r.node) == 1 })

		for tag, size := range []int{0, kib, 64*kib + 1, 4 * mib} {
			job := Tagged{Tag: uint32(tag), N: min(20*mib/(size+1), 600), Size: size}
			b := openMailbox(r, p, job.Tag, mib)
			sent := c.send(job)
			r.expect(job, b.Recv)
			r.succeeds(sent)
		}
		job := Tagged{Tag: theTag, N: 3, Size: mib}
		sent := c.send(job)
		r.expect(job, p.Recv)
		r.succeeds(sent)

		r.recv() // the other peer's, so that mailboxes alone fill the budget
		tp.Eventually(r, tp.Patience, "it is full again", func() bool { return hoard.Len() == 4 && link.Asks(r.node) == 1 })
		sent = c.send(job)
		r.expect(job, r.node.Recv)
		r.succeeds(sent)
		require.Less(r, r.node.Stats().PeakQueuedBytes, maxBytes+9*mib, "it has one message for the reader that waits, and one on its way")
	})
}

func TestMailboxEnds(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		ctx, b := tp.Context(r), openMailbox(r, p, theTag, mib)
		require.ErrorContains(r, second(p.Mailbox(theTag, mib)), "has a mailbox already")
		require.ErrorContains(r, second(p.Mailbox(0, 0)), "limit is 0")
		require.ErrorIs(r, second(b.Recv(tp.Impatient(r))), context.DeadlineExceeded)
		waiting := tp.Blocked(r, func(ctx context.Context) error { return second(b.Recv(ctx)) })
		b.Close()
		require.ErrorIs(r, tp.Await(r, waiting), ucp.ErrClosed)

		next := openMailbox(r, p, theTag, mib)
		b.Close()
		r.succeeds(c.run(Job{N: 4, Sizes: []int{8}}))
		tp.Eventually(r, tp.Patience, "they arrive", func() bool { return next.Len() == 4 })
		first, err := next.Recv(ctx)
		require.NoError(r, err)
		first.Release()
		kept, err := next.Recv(ctx)
		require.NoError(r, err)

		idle := openMailbox(r, p, 0, mib)
		waiting = tp.Blocked(r, func(ctx context.Context) error { return second(idle.Recv(ctx)) })
		c.Signal(syscall.SIGKILL)
		require.ErrorIs(r, tp.Await(r, waiting), ucp.ErrPeerGone)
		require.NoError(r, r.node.Close())
		next.Close()
		require.Zero(r, next.Len())
		require.True(r, tp.Intact(1, kept.Bytes()), "it outlives the mailbox and the node")
		kept.Release()
	})
}

func TestMailboxAllocatesNothingAndKeepsSmallMessagesClose(t *testing.T) {
	t.Parallel()
	if tp.MeasuredApart(t) {
		return
	}
	r := newRig(t, testlink.Transports()[0], link.Config{})
	ctx := tp.Context(t)
	out, err := newNode(t, r.transport, link.Config{Name: "sender"}).Dial(ctx, r.addr)
	require.NoError(t, err)
	b, data := openMailbox(t, r.peer("sender"), theTag, 64*mib), make([]byte, 8)
	send := func() {
		if err := out.Send(ctx, theTag, data); err != nil {
			require.NoError(t, err)
		}
	}
	burst := func() {
		for range 5 {
			send()
		}
		for range 5 {
			m, _ := b.Recv(ctx)
			m.Release()
		}
	}
	for range 100 { // until the lane has all its spare frames
		burst()
	}
	require.Zero(t, tp.AllocsPerRun(50, burst))

	before, n := tp.Settled(t), tp.Scaled(2000, 20_000)
	for i := range n {
		send()
		for b.Len() <= i && ctx.Err() == nil { // so that each has a frame of its own
			runtime.Gosched()
		}
	}
	require.Less(t, tp.Settled(t)-before, n*kib, "a page each would be four times this")
}
