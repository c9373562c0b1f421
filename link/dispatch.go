package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// These take one message through its handler, and see that a call gets its answer.

var errNoAnswer = errors.New("link: the handler returned without an answer")

func (all *handlers) serve(m Message) {
	defer m.Release()
	var unreported error
	if m.IsCall() {
		unreported = all.serveCall(m)
	} else {
		unreported = all.run(all.ctx, m)
	}
	if unreported != nil {
		m.from.drop(func(d *Drops) { d.HandlerErrors++ })
		m.log(slog.LevelWarn, "link: handler failed", unreported)
	}
}

// run keeps a peer's bad input, if the handler panics on it, from ending the process.
func (all *handlers) run(ctx context.Context, m Message) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("link: the handler panicked: %v", cause)
			m.log(slog.LevelError, "link: handler panicked", err, slog.String("stack", string(debug.Stack())))
		}
	}()
	return all.h(ctx, m)
}

// serveCall gives the handler's error if the caller has not been told it.
func (all *handlers) serveCall(m Message) error {
	p, id, ctx := m.from, m.label.call, all.scope.NewContext()
	mu := p.lock()
	err := p.requests.Attach(id, ctx)
	mu.Unlock()
	switch {
	case err == nil:
		err = all.run(ctx, m)
	case errors.Is(err, context.DeadlineExceeded):
		p.drop(func(d *Drops) { d.Expired++ })
	default:
		p.drop(func(d *Drops) { d.Cancelled++ })
	}
	callerKnows := err != nil && errors.Is(err, ctx.Err())
	ctx.End(context.Canceled)
	if all.stillWaits(m) {
		err = cmp.Or(err, errNoAnswer)
		if all.answerLast(m, err) {
			m.log(slog.LevelDebug, "link: call failed", err)
			return nil
		}
	}
	if callerKnows {
		return nil
	}
	return err
}

// stillWaits reports whether the caller waits for an answer, and else forgets the call. An
// answer that the handler has left under way may yet fail, so it waits for that.
func (all *handlers) stillWaits(m Message) bool {
	p, id := m.from, m.label.call
	defer p.lock().Unlock()
	for p.requests.Answering(id) {
		if p.conn.await(all.ctx, &p.requests.Changed) != nil {
			return false
		}
	}
	waits := p.requests.Waits(id)
	if !waits {
		p.requests.Forget(id)
	}
	return waits
}

// answerLast reports whether the failure was sent. The call is over either way.
func (all *handlers) answerLast(m Message, cause error) bool {
	p, id, failure := m.from, m.label.call, packFailure(cause)
	defer p.lock().Unlock()
	err := p.reply(all.ctx, wire.Failure.With(id), failure)
	p.requests.Forget(id)
	return wasSent(err)
}
