package link

import (
	"context"
	"time"

	"github.com/ucxrx/ucxrx/internal/wait"
)

// requests is the calls that a peer has made and that have no answer yet, from
// their arrival on. The peer's lock guards it.
type requests struct {
	table[callee]
	arrived uint64
	awaited int       // those whose caller still waits
	changed wait.List // an answer has ended, or a caller has given up

	deadline  time.Time // of the next call
	recent    time.Time // within a second of the last deadline's arrival
	refusing  bool      // the program will see no more, so they need no entry
	forgetful bool      // a call without an entry may still be unanswered
}

type request = entry[callee]

type callee struct {
	deadline  time.Time    // or zero
	handler   *callContext // while one has the call
	gaveUp    form         // formCancelled or formExpired, once the caller has
	answering bool
}

const (
	// mostRequests bounds the entries that a program leaves by never answering.
	mostRequests = 1 << 18
	// A cancel can overtake its call, and all that fit a window with it.
	mostOvertaken = 2 * window / recordHeader
)

// arrive notes the peer's next call.
func (r *requests) arrive() {
	id, deadline := r.arrived, r.deadline
	r.arrived++
	r.deadline = time.Time{}
	if r.refusing {
		return
	}
	e := r.find(uint32(id))
	if e == nil || e.id != id {
		e = r.add(id)
	}
	e.of.deadline = deadline
}

func (r *requests) add(id uint64) *request {
	if r.count >= mostRequests {
		r.forgetOldest()
	}
	e := r.newEntry()
	r.insert(e, id)
	r.awaited++
	return e
}

func (r *requests) forgetOldest() {
	r.forgetful = true
	for e := range r.all() {
		if e.id+mostRequests/2 < r.arrived && e.of.handler == nil && !e.of.answering {
			r.settle(e)
		}
	}
}

// unanswered gives nil for a call that has had its answer.
func (r *requests) unanswered(id uint32) *request {
	e := r.find(id)
	if e == nil && r.forgetful {
		age := uint32(r.arrived) - id
		e = r.add(r.arrived - uint64(age))
	}
	return e
}

// settle is the end of e.
func (r *requests) settle(e *request) {
	if e.of.gaveUp == formPlain {
		r.awaited--
	}
	r.remove(e)
	r.free(e)
	r.changed.WakeAll()
}

// cancel takes the caller's word that it has given up. The entry stays, since
// the call may still be queued, and one answer to it is no error.
func (r *requests) cancel(id uint32, why form) {
	e := r.find(id)
	if ahead := id - uint32(r.arrived); e == nil && ahead < mostOvertaken && !r.refusing {
		e = r.add(r.arrived + uint64(ahead))
	}
	if e == nil || e.of.gaveUp != formPlain {
		return
	}
	e.of.gaveUp = why
	r.awaited--
	r.changed.WakeAll()
	if e.of.handler != nil {
		e.of.handler.end(why.contextError())
	}
}

// refuse drops the calls after the first seen, and those to come.
func (r *requests) refuse(seen uint64) {
	r.refusing = true
	for e := range r.all() {
		if e.id >= seen {
			r.settle(e)
		}
	}
}

// abandon is for a peer that can be answered no more.
func (r *requests) abandon() {
	for e := range r.all() {
		if e.of.handler != nil {
			e.of.handler.end(context.Canceled)
		}
	}
	r.changed.WakeAll()
}

// Deadline is when the caller of an unanswered call will give up, if it has said.
// It is later than the caller's own by the time that the call took to arrive.
func (m Message) Deadline() (deadline time.Time, ok bool) {
	if !m.IsCall() {
		return deadline, false
	}
	defer m.from.lock().Unlock()
	if e := m.from.requests.find(m.label.call); e != nil {
		deadline = e.of.deadline
	}
	return deadline, !deadline.IsZero()
}
