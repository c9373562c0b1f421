package ranks

import (
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/cmd/rxbench/internal/harness"
	"github.com/ucxrx/ucxrx/rxpool"
	"github.com/ucxrx/ucxrx/ucp"
)

// A burst is what one rank may send to another before it waits for a signal,
// since UCX itself would queue without limit. It is at least one round.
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

// tally is what one rank has received in a pass.
type tally struct {
	Messages, Bytes, Lost int64
	Transports            []string
}

// exchange is one rank's part in a pattern. In a round, each sender gives each
// of its receivers one message of every size.
type exchange struct {
	*mesh
	plan               harness.Plan
	senders, receivers []int
	sent, taken        []int64 // messages so far, by rank
	outgoing           []byte
	tally              tally
}

func (m *mesh) newExchange(p Pattern, plan harness.Plan) *exchange {
	self, size := m.job.Rank(), m.job.Size()
	x := &exchange{mesh: m, plan: plan, sent: make([]int64, size), taken: make([]int64, size), outgoing: make([]byte, m.setup.Largest)}
	harness.TouchPages(x.outgoing)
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

// pass runs rounds. No message leaves before rank 0 has begun its pass, and all
// have arrived when that returns.
func (x *exchange) pass(ctx context.Context, rounds int64) error {
	x.tally = tally{}
	most := max(min(burstMessages/int64(len(x.plan.Sizes)), burstBytes/roundBytes(x.plan)), 1)
	for ; rounds > 0; rounds -= most {
		if err := x.bounded(ctx, func(ctx context.Context) error { return x.burst(ctx, min(rounds, most)) }); err != nil {
			return err
		}
	}
	return x.bounded(ctx, x.meet)
}

// roundBytes is at least 1, to divide by.
func roundBytes(plan harness.Plan) (sum int64) {
	for _, size := range plan.Sizes {
		sum += int64(size)
	}
	return max(sum, 1)
}

// meet tells the senders that this rank has all they sent, and waits until the
// receivers say the same.
func (x *exchange) meet(ctx context.Context) error {
	for _, rank := range x.senders {
		if err := x.peers[rank].Send(ctx, signalTag, nil); err != nil {
			return fmt.Errorf("signal rank %d: %w", rank, err)
		}
	}
	for range x.receivers {
		signal, err := x.signals.Recv(ctx)
		if err != nil {
			return err
		}
		signal.Release()
	}
	return nil
}

func (x *exchange) burst(ctx context.Context, rounds int64) error {
	if err := x.meet(ctx); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	done := make(chan bool, 2)
	for _, half := range []func(context.Context) error{x.sendRound, x.takeRound} {
		go func() {
			var err error
			for i := int64(0); i < rounds && err == nil; i++ {
				err = half(ctx)
			}
			if err != nil {
				fail(err)
			}
			done <- err == nil
		}()
	}
	if first, second := <-done, <-done; !first || !second {
		return context.Cause(ctx)
	}
	return nil
}

func tagOf(from int, seq int64) ucp.Tag { return ucp.Tag(from)<<32 | ucp.Tag(uint32(seq)) }

func contentOf(from, to int, seq int64) harness.Pattern {
	return harness.NewPattern(uint64(from)<<32|uint64(to), seq)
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
		} else if lost := new(*rxpool.LostError); x.setup.Contender == harness.Grow && errors.Is(err, ucp.ErrTruncated) && errors.As(err, lost) {
			x.tally.Lost++
			err = x.check((*lost).Tag, (*lost).Size, nil)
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
