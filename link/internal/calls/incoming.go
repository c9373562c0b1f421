package calls

import (
	"context"
	"time"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Incoming is the calls that a peer has made and that have no answer yet, from their arrival on.
type Incoming struct {
	// Changed is woken when an answer has ended, or a caller has given up.
	Changed wait.List

	table     table[request]
	arrived   uint64
	awaited   int       // those whose caller still waits
	answers   int       // under way
	recent    time.Time // a reading of the clock, from which now counts for up to a second
	refusing  bool      // the program will see no more, so they need no entry
	forgotten bool      // old entries have been dropped, so a call without one may still be unanswered
}

type request struct {
	deadline  time.Time // or zero
	handler   *Context  // while one has the call
	gaveUp    error     // the caller's context's, once it has
	answering bool
	onEnd     func() // or nil
}

// mostIncoming bounds the entries that a program leaves by never answering.
const mostIncoming = 1 << 18

// Arrive notes the peer's next call. It reports false if the program will not see it.
func (in *Incoming) Arrive(t wire.Timeout) (id uint32, ok bool) {
	next := in.arrived
	in.arrived++
	if in.refusing {
		return uint32(next), false
	}
	e := in.add(next)
	if t != 0 {
		e.Of.deadline = in.now().Add(t.Duration())
	}
	return e.ID(), true
}

// now mostly reads one clock, where time.Now would read two.
func (in *Incoming) now() time.Time {
	elapsed := time.Since(in.recent)
	if elapsed > time.Second {
		in.recent, elapsed = time.Now(), 0
	}
	return in.recent.Add(elapsed)
}

// OnEnd has f run, once, when the call that has just arrived is answered, given up or abandoned.
func (in *Incoming) OnEnd(id uint32, f func()) { in.table.find(id).Of.onEnd = f }

func (in *Incoming) add(id uint64) *Entry[request] {
	if in.table.count >= mostIncoming {
		in.forgetOldest()
	}
	e := in.table.newEntry()
	in.table.insert(e, id)
	in.awaited++
	return e
}

func (in *Incoming) forgetOldest() {
	in.forgotten = true
	for e := range in.table.all() {
		if e.id+mostIncoming/2 < in.arrived && e.Of.handler == nil && !e.Of.answering {
			in.settle(e)
		}
	}
}

// unanswered gives nil for a call that has had its answer.
func (in *Incoming) unanswered(id uint32) *Entry[request] {
	e := in.table.find(id)
	if e == nil && in.forgotten {
		age := uint32(in.arrived) - id
		e = in.add(in.arrived - uint64(age))
	}
	return e
}

// settle is the end of e.
func (in *Incoming) settle(e *Entry[request]) {
	if e.Of.gaveUp == nil {
		in.awaited--
	}
	e.Of.end()
	in.table.remove(e)
	in.table.free(e)
	in.Changed.WakeAll()
}

func (r *request) end() {
	if f := r.onEnd; f != nil {
		r.onEnd = nil
		f()
	}
}

// Awaited is how many callers still wait for an answer.
func (in *Incoming) Awaited() int { return in.awaited }

// Answers is how many answers are under way.
func (in *Incoming) Answers() int { return in.answers }

// Deadline is zero for a call that has none, or has been answered.
func (in *Incoming) Deadline(id uint32) (deadline time.Time) {
	if e := in.table.find(id); e != nil {
		deadline = e.Of.deadline
	}
	return deadline
}

// Answer is the one attempt at a time to answer a call.
type Answer struct{ entry *Entry[request] }

// BeginAnswer reports false if the call has an answer, or one is under way.
func (in *Incoming) BeginAnswer(id uint32) (Answer, bool) {
	e := in.unanswered(id)
	if e == nil || e.Of.answering {
		return Answer{}, false
	}
	e.Of.answering = true
	in.answers++
	return Answer{e}, true
}

// EndAnswer leaves the call open unless the answer was sent.
func (in *Incoming) EndAnswer(a Answer, sent bool) {
	a.entry.Of.answering = false
	in.answers--
	if sent {
		in.settle(a.entry)
	} else {
		in.Changed.WakeAll()
	}
}

// GiveUp notes that the caller has given up, with its context's error. The entry stays,
// since the call may still be queued, and one answer to it is no error.
func (in *Incoming) GiveUp(id uint32, why error) {
	e := in.table.find(id)
	if e == nil || e.Of.gaveUp != nil {
		return
	}
	e.Of.gaveUp = why
	in.awaited--
	in.Changed.WakeAll()
	if e.Of.handler != nil {
		e.Of.handler.End(why)
	}
	e.Of.end()
}

// Attach makes ctx the call's. If the call is over already, it ends ctx and gives its error.
func (in *Incoming) Attach(id uint32, ctx *Context) error {
	switch e := in.unanswered(id); {
	case e == nil:
		ctx.err = context.Canceled
	case e.Of.gaveUp != nil:
		ctx.err = e.Of.gaveUp
	case HasPassed(e.Of.deadline):
		ctx.err = context.DeadlineExceeded
	default:
		ctx.deadline, e.Of.handler = e.Of.deadline, ctx
	}
	return ctx.err
}

// Answering reports that an answer to the call is under way, and may yet fail.
func (in *Incoming) Answering(id uint32) bool {
	e := in.table.find(id)
	return e != nil && e.Of.answering
}

// Waits reports that the call's caller still waits for an answer.
func (in *Incoming) Waits(id uint32) bool {
	e := in.table.find(id)
	return e != nil && e.Of.gaveUp == nil
}

// Forget ends a call that will get no answer, unless one is under way.
func (in *Incoming) Forget(id uint32) {
	if e := in.table.find(id); e != nil && !e.Of.answering {
		in.settle(e)
	}
}

// Refuse drops the calls after the first seen, and those to come.
func (in *Incoming) Refuse(seen uint64) {
	in.refusing = true
	for e := range in.table.all() {
		if e.id >= seen {
			in.settle(e)
		}
	}
}

// Abandon is for a peer that can be answered no more.
func (in *Incoming) Abandon() {
	in.refusing = true
	for e := range in.table.all() {
		in.GiveUp(e.ID(), context.Canceled)
	}
}
