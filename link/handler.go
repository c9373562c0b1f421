package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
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
	p, id, ctx := m.from, m.label.call, &callContext{handlers: all}
	err := p.attach(ctx, id)
	switch {
	case err == nil:
		err = all.run(ctx, m)
	case errors.Is(err, context.DeadlineExceeded):
		p.drop(func(d *Drops) { d.Expired++ })
	default:
		p.drop(func(d *Drops) { d.Cancelled++ })
	}
	callerKnows := err != nil && errors.Is(err, ctx.Err())
	ctx.end(context.Canceled)
	if p.detach(all.ctx, id) {
		err = cmp.Or(err, errNoAnswer)
		if p.answerLast(all.ctx, id, err) {
			m.log(slog.LevelDebug, "link: call failed", err)
			return nil
		}
	}
	if callerKnows {
		return nil
	}
	return err
}

// attach makes ctx the call's. It gives ctx's error if the call is over already.
func (p *Peer) attach(ctx *callContext, id uint32) error {
	defer p.lock().Unlock()
	e := p.requests.unanswered(id)
	switch {
	case e == nil || p.cause != nil:
		ctx.err = context.Canceled
	case e.of.gaveUp != formPlain:
		ctx.err = e.of.gaveUp.contextError()
	case hasPassed(e.of.deadline):
		ctx.err = context.DeadlineExceeded
	default:
		ctx.deadline, e.of.handler = e.of.deadline, ctx
	}
	return ctx.err
}

// detach reports whether the caller still waits for an answer. An answer that the
// handler has left under way may yet fail, so it waits for that.
func (p *Peer) detach(ctx context.Context, id uint32) bool {
	defer p.lock().Unlock()
	r := &p.requests
	e := r.find(id)
	for e != nil && e.of.answering {
		if p.await(ctx, &r.changed) != nil {
			return false
		}
		e = r.find(id)
	}
	if e != nil && e.of.gaveUp != formPlain {
		r.settle(e)
		return false
	}
	return e != nil
}

// answerLast reports whether the failure was sent. The call is over either way.
func (p *Peer) answerLast(ctx context.Context, id uint32, cause error) bool {
	failure := failureContent(cause) // the user's Error must not run under the lock
	defer p.lock().Unlock()
	err := p.reply(ctx, id, formFailure, failure)
	if e := p.requests.find(id); e != nil && !e.of.answering {
		p.requests.settle(e)
	}
	return wasSent(err)
}
