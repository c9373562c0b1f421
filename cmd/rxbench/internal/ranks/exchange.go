package ranks

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/contender"
	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/ucp"
)

// A burst is what one rank must send to another within the timeout. It is at least one round.
const (
	burstMessages = 2048
	burstBytes    = 16 << 20
)

// Pattern says who sends to whom.
type Pattern string

// The patterns.
const (
	FanIn    Pattern = "fan-in" // every other rank to rank 0
	AllToAll Pattern = "all-to-all"
)

func (p Pattern) sends(from, to int) bool { return from != to && (p == AllToAll || to == 0) }

// exchange is one rank's part in a pattern. In a round, each sender gives each
// of its receivers one message of every size.
type exchange struct {
	*mesh
	plan               harness.Plan
	senders, receivers []int
	sent, taken        []int64 // messages so far, by rank
	outgoing           []byte
	tally              Result // what this rank has received in a pass
}

func (m *mesh) newExchange(p Pattern, plan harness.Plan) *exchange {
	self, size := m.job.Rank(), m.job.Size()
	x := &exchange{mesh: m, plan: plan, sent: make([]int64, size), taken: make([]int64, size)}
	x.outgoing = contender.Touched(make([]byte, m.setup.Largest))
	for step := range size {
		other := (self + step) % size // so that not all begin with the same receiver
		if p.sends(other, self) {
			x.senders = append(x.senders, other)
		}
		if p.sends(self, other) {
			x.receivers = append(x.receivers, other)
		}
	}
	return x
}

// pass sends and receives at once, and times that from when all ranks are there.
func (x *exchange) pass(ctx context.Context, rounds int64) error {
	if err := x.bounded(ctx, x.job.Fence); err != nil {
		return err
	}
	x.tally = Result{}
	start := time.Now()
	if err := x.bounded(ctx, x.meet); err != nil {
		return err
	}
	halves, ctx := errgroup.WithContext(ctx)
	halves.Go(func() error { return x.repeat(ctx, rounds, x.sendRound) })
	halves.Go(func() error { return x.repeat(ctx, rounds, x.takeRound) })
	err := halves.Wait()
	x.tally.Seconds = time.Since(start).Seconds()
	return err
}

// meet keeps every message back until its receiver's clock runs, since ranks leave a fence at different times.
func (x *exchange) meet(ctx context.Context) error {
	for _, rank := range x.senders {
		if err := x.peers[rank].Send(ctx, readyTag, nil); err != nil {
			return fmt.Errorf("signal rank %d: %w", rank, err)
		}
	}
	for range x.receivers {
		m, err := x.ready.Recv(ctx)
		if err != nil {
			return err
		}
		m.Release()
	}
	return nil
}

func (x *exchange) repeat(ctx context.Context, rounds int64, round func(context.Context) error) (err error) {
	burst := max(min(burstMessages/int64(len(x.plan.Sizes)), burstBytes/roundBytes(x.plan)), 1)
	for ; rounds > 0 && err == nil; rounds -= burst {
		err = x.bounded(ctx, func(ctx context.Context) (err error) {
			for n := min(rounds, burst); n > 0 && err == nil; n-- {
				err = round(ctx)
			}
			return err
		})
	}
	return err
}

// roundBytes is at least 1, to divide by.
func roundBytes(plan harness.Plan) (sum int64) {
	for _, size := range plan.Sizes {
		sum += int64(size)
	}
	return max(sum, 1)
}

func tagOf(from int, seq int64) ucp.Tag { return ucp.Tag(from)<<32 | ucp.Tag(uint32(seq)) }

func contentOf(from, to int, seq int64) contender.Pattern {
	return contender.NewPattern(uint64(from)<<32|uint64(to), seq)
}

func (x *exchange) sendRound(ctx context.Context) error {
	self := x.job.Rank()
	for _, to := range x.receivers {
		for _, size := range x.plan.Sizes {
			if x.plan.Validate {
				contentOf(self, to, x.sent[to]).Fill(x.outgoing[:size])
			}
			if err := x.peers[to].Send(ctx, tagOf(self, x.sent[to]), x.outgoing[:size]); err != nil {
				return fmt.Errorf("send to rank %d: %w", to, err)
			}
			x.sent[to]++
		}
	}
	return nil
}

// takeRound takes as many messages as a round has, from whoever is first.
func (x *exchange) takeRound(ctx context.Context) error {
	for range len(x.senders) * len(x.plan.Sizes) {
		m, err := x.data.Recv(ctx)
		if err == nil {
			x.tally.Messages++
			x.tally.Bytes += int64(len(m.Bytes()))
			err = x.check(m.Tag(), len(m.Bytes()), m.Bytes())
			m.Release()
		} else if lost := contender.Truncation(x.setup, err); lost != nil {
			x.tally.Lost++
			err = x.check(lost.Tag, lost.Size, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// check fails unless this is its sender's next message. A lost one has no content.
func (x *exchange) check(tag ucp.Tag, size int, content []byte) error {
	from := int(tag >> 32)
	if from >= len(x.taken) {
		return fmt.Errorf("a message with tag %#x is from no rank", tag)
	}
	seq := x.taken[from]
	x.taken[from]++
	if want := x.plan.Sizes[seq%int64(len(x.plan.Sizes))]; tag != tagOf(from, seq) || size != want {
		return fmt.Errorf("rank %d's message %d of %d bytes came in place of message %d of %d bytes", from, uint32(tag), size, seq, want)
	}
	if x.plan.Validate {
		if err := contentOf(from, x.job.Rank(), seq).Check(content); err != nil {
			return fmt.Errorf("rank %d's message %d: %w", from, seq, err)
		}
	}
	return nil
}
