package link_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	tp "github.com/ucxrx/ucxrx/internal/testpeer"
	"github.com/ucxrx/ucxrx/link"
	"github.com/ucxrx/ucxrx/ucp"
)

// Drain checks the next n messages of a Job.
func (r *remote) Drain(n int, _ *bool) error {
	local := &rig{node: r.node.Load(), next: map[*link.Peer]int{}}
	for range n {
		if _, err := local.step(context.Background()); err != nil {
			return err
		}
	}
	return nil
}

func TestPartsAreOneMessage(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		random := rand.New(rand.NewPCG(1, 2))
		split := func(data []byte) [][]byte { return tp.Split(random, data, []int{1, 2, 5, 300}[random.IntN(4)]) }
		sizes := slices.Concat(edgeSizes, edgeSizes)

		drained := tp.Go(c.Process, "Drain", 3*len(sizes), new(bool))
		for i, size := range slices.Repeat(sizes, 3) {
			parts := split(tp.Fill(ucp.Tag(i), make([]byte, size)))
			if i%3 == 0 {
				require.NoError(r, p.SendParts(tp.Context(r), theTag, parts...))
				continue
			}
			ctx := []context.Context{r.Context(), tp.Context(r)}[i%2] // a deadline changes the frames
			reply, err := p.CallParts(ctx, theTag, parts...)
			require.NoError(r, err)
			require.True(r, len(reply.Bytes()) == size && tp.Intact(ucp.Tag(i), reply.Bytes()))
			reply.Release()
		}
		r.succeeds(drained)

		r.handle(1, func(ctx context.Context, m link.Message) error { return m.ReplyParts(ctx, split(m.Bytes())...) })
		r.succeeds(c.run(Job{N: len(sizes), Sizes: sizes, Calls: true}))

		_, addr := echoServer(r, Setup{Transport: r.transport})
		reply, err := r.node.Client(addr).CallParts(tp.Context(r), 0, []byte("head"), nil, []byte("er"))
		require.NoError(r, err)
		require.Equal(r, "header", string(reply.Bytes()))
		reply.Release()
	})
}

func TestPartsCountTowardsMaxSizeTogether(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		_, addr := echoServer(r, Setup{Transport: r.transport, MaxSize: mib})
		p, ctx, half := dial(r, r.node, addr), tp.Context(r), make([]byte, mib/2)
		for _, parts := range [][][]byte{{half, half, {1}}, make([][]byte, 1<<18+1)} {
			require.ErrorIs(r, p.SendParts(ctx, 0, parts...), link.ErrTooLarge)
			require.ErrorIs(r, second(p.CallParts(ctx, 0, parts...)), link.ErrTooLarge)
		}
		echoes(r, p, mib)
	})
}

func TestCancelledReplyPartsKeepsNoPart(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, _ := r.client("client")
		called := c.run(Job{N: 1, Sizes: []int{8 * mib}, Calls: true})
		m := r.recv()
		c.Signal(syscall.SIGSTOP)
		memory := tp.Fill(0, tp.Mapped(r, 8*mib))
		header := slices.Clone(memory[:32])
		require.Equal(r, context.DeadlineExceeded, m.ReplyParts(tp.Impatient(r), header, memory[32:]), "it was not sent")
		clear(header)
		tp.Forbid(r, memory)
		c.Signal(syscall.SIGCONT)
		require.NoError(r, m.Reply(tp.Context(r), filled(0, 8*mib)))
		r.succeeds(called)
	})
}

// A message that was given up at any point arrives whole if that was said, and else not at all.
func TestCancelledLargeSendsKeepNoMemoryAndTheirWord(t *testing.T) {
	t.Parallel()
	everywhere(t, link.Config{}, func(r *rig) {
		c, p := r.client("client")
		drained, random := tp.Go(c.Process, "DrainToEOF", true, new(bool)), rand.New(rand.NewPCG(4, 4))
		sent := 0
		for range tp.Rounds(1000) {
			memory := tp.Fill(ucp.Tag(sent), tp.Mapped(r, 100*kib<<random.IntN(6)))
			err := p.Send(tp.Within(r, time.Duration(random.IntN(1<<(14+random.IntN(9))))), theTag, memory)
			tp.Forbid(r, memory)
			if err == nil || errors.Is(err, ucp.ErrInFlight) {
				sent++
			} else {
				require.ErrorIs(r, err, context.DeadlineExceeded)
			}
		}
		require.NoError(r, p.Close())
		require.EqualError(r, tp.Await(r, drained), fmt.Sprint(sent, " messages, then EOF"))
	})
}

// DrainToEOF checks a Job's messages, and its error counts them.
func (r *remote) DrainToEOF(bool, *bool) error {
	n, err := readJob(context.Background(), r.peer.Load())
	return fmt.Errorf("%d messages, then %w", n, err)
}
