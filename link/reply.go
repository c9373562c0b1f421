package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Reply answers a call, before or after Release, and never keeps data. A call has
// one answer: a second is an error. A reply needs no credit, since its caller is
// waiting to take it, but a large one waits, under ctx, until the caller has done so.
// If ctx ends, it is as for Send: a reply that was not sent leaves the call unanswered.
//
// A reply over the caller's MaxSize gives ErrTooLarge, and so does the call.
func (m Message) Reply(ctx context.Context, data []byte) error {
	return m.answer(ctx, wire.Reply, data)
}

// ReplyParts is Reply for a message in parts, as in Peer.SendParts.
func (m Message) ReplyParts(ctx context.Context, parts ...[]byte) error {
	return m.answer(ctx, wire.Reply, parts...)
}

// Fail answers a call with an error, as Reply does with data. The caller gets a
// *RemoteError with err's text, and with the Code of one that err wraps.
func (m Message) Fail(ctx context.Context, err error) error {
	if err == nil {
		return errors.New("link: Fail with a nil error: pass the cause, or use Reply")
	}
	return m.answer(ctx, wire.Failure, packFailure(err))
}

func (m Message) answer(ctx context.Context, kind wire.Kind, parts ...[]byte) error {
	if !m.IsCall() {
		return errNotACall
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	p := m.from
	mu := p.lock()
	err := p.reply(ctx, kind.With(m.label.call), parts...)
	if err != nil {
		err = p.afterFailure(ctx, err)
	}
	mu.Unlock()
	return err
}

func (p *Peer) reply(ctx context.Context, h wire.Header, parts ...[]byte) error {
	if p.conn.cause != nil {
		return p.conn.cause
	}
	answer, ok := p.requests.BeginAnswer(h.Value())
	if !ok {
		return errAnswered
	}
	err := p.out.send(ctx, h, nil, parts)
	sent := wasSent(err)
	if !sent && iov.Size(parts) > p.out.maxSize && errors.Is(err, ErrTooLarge) {
		why := fmt.Sprintf("it has %d bytes, and the caller's MaxSize is %d: ask for less, or raise that", iov.Size(parts), p.out.maxSize)
		sent = wasSent(p.out.send(ctx, wire.TooLarge.With(h.Value()), nil, [][]byte{wire.NewFailure(0, why)}))
	}
	p.requests.EndAnswer(answer, sent)
	if p.conn.phase == leaving {
		p.goodbye.changed.WakeAll()
	}
	return err
}

// Deadline is when the caller of an unanswered call will give up, if it has said.
// It is later than the caller's own by the time that the call took to arrive.
func (m Message) Deadline() (deadline time.Time, ok bool) {
	if m.IsCall() {
		defer m.from.lock().Unlock()
		deadline = m.from.requests.Deadline(m.label.call)
	}
	return deadline, !deadline.IsZero()
}
