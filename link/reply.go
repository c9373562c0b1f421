package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/ucp"
)

// secondChance is how long a caller is not told that its reply was too large.
const secondChance = 250 * time.Millisecond

// replies is what is being answered to a peer.
type replies struct {
	sent    uint64
	open    int // Reply calls under way
	large   int // bytes of those that have their room
	charged int // to the budget
	placing bool
	turn    wait.List // to be the one that waits for room
	room    wait.List
}

// Reply answers a call, before or after Release, and never keeps data. A call has
// one answer: a second is an error. A reply needs no credit, since its caller is
// waiting to take it. One of over 64 KiB waits, under ctx, for its part of MaxBytes.
//
// A reply over the caller's MaxSize gives ErrTooLarge, to the caller too. For a
// call that came from Recv, the caller is told after 250 ms, and not at all if
// the program has found another answer by then.
func (m Message) Reply(ctx context.Context, data []byte) error {
	return m.answer(ctx, formPlain, engine.Content{Whole: data})
}

// ReplyParts is Reply for a message in parts, as in Peer.SendParts.
func (m Message) ReplyParts(ctx context.Context, parts ...[]byte) error {
	data, err := gather(parts)
	if err != nil {
		return err
	}
	defer data.Done()
	return m.answer(ctx, formPlain, data)
}

func (m Message) answer(ctx context.Context, f form, data engine.Content) error {
	if !m.IsCall() {
		return errNotACall
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	p := m.from
	mu := p.lock()
	err := p.reply(ctx, m.label.call, f, data)
	if err != nil {
		err = p.afterFailure(ctx, err)
	}
	mu.Unlock()
	return err
}

func (p *Peer) reply(ctx context.Context, id uint32, f form, data engine.Content) error {
	e := p.requests.unanswered(id)
	switch {
	case p.cause != nil:
		return p.cause
	case e == nil || e.of.answering:
		return errAnswered
	case f == formPlain && data.Len() > p.maxSize:
		return p.refuseReply(ctx, e, data.Len())
	case f != formPlain && !p.knowsCalls:
		return errOldCaller
	}
	e.of.answering = true
	err := p.sendReply(ctx, header{kind: kindReply, peer: p.out.number, seq: uint32(f), value: id}, data)
	e.of.answering = false
	if wasSent(err) {
		p.requests.settle(e)
	} else {
		p.requests.changed.WakeAll()
	}
	return err
}

// refuseReply fails both sides. Programs that use Recv may follow ErrTooLarge with
// a shorter reply, which is all that they can do for a caller too old for failures.
func (p *Peer) refuseReply(ctx context.Context, e *request, size int) error {
	id, err := uint32(e.id), p.tooLarge(size)
	failure := failureContent(fmt.Errorf("it has %d bytes, and the caller's MaxSize is %d: ask for less, or raise that", size, p.maxSize))
	if e.of.handler != nil {
		_ = p.reply(ctx, id, formTooLarge, failure) // else the handler's return answers
		return err
	}
	time.AfterFunc(p.node.secondChance, func() {
		defer p.lock().Unlock()
		_ = p.reply(p.life, id, formTooLarge, failure) // else it has been answered, or cannot be
	})
	return err
}

func wasSent(err error) bool { return err == nil || errors.Is(err, ucp.ErrInFlight) }

func (p *Peer) sendReply(ctx context.Context, h header, data engine.Content) (err error) {
	r, tag := &p.replies, uint64(h.tag())
	r.open++
	if abandoned, _ := p.ep.Backlog(); data.Len() > smallMax || abandoned >= replyWindow {
		err = p.sendWithinBudget(ctx, tag, data)
	} else {
		err = p.ep.SendContentLocked(ctx, tag, data)
	}
	r.open--
	if wasSent(err) {
		r.sent++
		p.traffic.sent(data.Len())
	} else if p.ended() {
		err = p.cause
	}
	if p.phase == leaving {
		p.changed.WakeAll()
	}
	return err
}
