package flow

import (
	"github.com/ucxrx/ucxrx/internal/line"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// replyWindow bounds the large replies that are on offer, since the caller takes a buffer for each.
const replyWindow = 8 << 20

// Sender is what one side may send on a connection. The connection's lock guards it.
type Sender struct {
	inbox, replies route
	mailboxes      map[wire.Header]*route // by the header of their frames
	tags           int                    // how many of those are for tags, and not streams
	shared         window
	dry            bool
	recent         found // spares most of a stream the search
}

// route is where messages go at the receiver.
type route struct {
	window  window
	turn    window // to have a message on offer, one at a time
	tickets line.Line[Ticket]
}

func newRoute(w window) route { return route{window: w, turn: window{limit: 1}} }

// NewSender has all its credit.
func NewSender() *Sender {
	return &Sender{
		inbox:     newRoute(window{limit: InboxWindow}),
		replies:   newRoute(window{limit: replyWindow, loose: true}),
		mailboxes: make(map[wire.Header]*route),
		shared:    window{limit: SharedWindow, loose: true},
	}
}

// find gives the route of a message, and the header that it has there. The route of
// a stream that has ended is nil.
func (s *Sender) find(h wire.Header) (*route, wire.Header) {
	if s.recent.header != h {
		s.recent = s.search(h)
	}
	return s.recent.route, s.recent.as
}

// found is the answer of find for a header.
type found struct {
	header, as wire.Header
	route      *route
}

func (s *Sender) search(h wire.Header) found {
	switch k, mail := h.Kind(), wire.Mail.With(h.Value()); {
	case k == wire.Message && s.tags > 0 && s.mailboxes[mail] != nil:
		return found{h, mail, s.mailboxes[mail]}
	case k.ForMailbox():
		return found{h, h, s.mailboxes[h]}
	case !k.IsQueued():
		return found{h, h, &s.replies}
	}
	return found{h, h, &s.inbox}
}

// Take takes the room for a message that can go at once, in one frame with the header
// that it gives. Any other needs a Ticket, but for an answer that fits a frame.
func (s *Sender) Take(h wire.Header, size int) (as wire.Header, ok bool) {
	r, as := s.find(h)
	cost := Cost(h, size)
	switch {
	case r == nil || size > wire.MaxWhole:
		return as, false
	case !r.window.open(cost):
		return as, false
	case r != &s.inbox:
		if !s.shared.open(cost) {
			return as, false
		}
		s.shared.used += cost
	}
	r.window.used += cost
	return as, true
}

// Ticket is a message that waits for room.
type Ticket struct {
	// Wake is called when Advance may give another answer.
	Wake func()
	// As is the header that the message has on its present route.
	As wire.Header

	header            wire.Header
	size              int
	route             *route
	own, shared, turn claim
	spot              line.Spot[Ticket]
}

// Step is what a ticket's holder does next.
type Step uint8

// After Send, the holder calls Spend. After Offer, it does so if the message is committed.
const (
	Wait Step = iota
	Send
	Offer
	Ended // the message's stream has
)

// Issue readies a ticket, which its holder must Return.
func (t *Ticket) Issue(h wire.Header, size int) {
	t.header, t.size = h, size
	t.own.onGrant, t.shared.onGrant, t.turn.onGrant = t.Wake, t.Wake, t.Wake
}

// Moved reports that a mailbox has opened or closed, so that the message must begin again.
func (s *Sender) Moved(t *Ticket) bool {
	r, _ := s.find(t.header)
	return r != t.route
}

// Advance takes what room it can for t.
func (s *Sender) Advance(t *Ticket) Step {
	r, as := s.find(t.header)
	if r != t.route {
		s.Return(t)
	}
	if r == nil {
		return Ended
	}
	if t.route == nil {
		t.route, t.As = r, as
		r.tickets.Push(&t.spot, t)
	}
	for _, c := range [...]*claim{&t.own, &t.shared, &t.turn} {
		if c.granted() {
			c.window.wakeNext(c)
		}
	}
	cost, whole := Cost(t.header, t.size), t.size <= wire.MaxWhole
	switch {
	case r == &s.replies:
		return stepIf(t.turn.hold(&r.window, cost), Offer)
	case r == &s.inbox && whole:
		return stepIf(t.own.hold(&r.window, cost), Send)
	case r != &s.inbox && !t.own.hold(&r.window, cost):
		return Wait
	case whole && t.shared.hold(&s.shared, cost):
		t.turn.release()
		return Send
	case whole && !s.dry:
		return Wait
	case !t.turn.hold(&r.turn, 1):
		return Wait
	}
	t.shared.release()
	return Offer
}

func stepIf(granted bool, step Step) Step {
	if granted {
		return step
	}
	return Wait
}

// Spend leaves the message's room taken until credit comes for it, and returns the ticket.
func (s *Sender) Spend(t *Ticket) {
	t.own.window, t.shared.window = nil, nil
	s.Return(t)
}

// Return gives back all that t holds. A second call does nothing.
func (s *Sender) Return(t *Ticket) {
	if t.route != nil {
		t.route.tickets.Remove(&t.spot)
		t.route = nil
	}
	t.own.release()
	t.shared.release()
	t.turn.release()
}

func (c *claim) release() {
	if w := c.window; w != nil {
		c.leave()
		w.wakeNext(c)
	}
}

// wakeNext follows credit, or the running of a claim's goroutine. It wakes one at a time: with
// thousands of callers, room that waits in Go's run queue would keep them all in line for good.
func (w *window) wakeNext(running *claim) {
	if w.woken != nil && w.woken != running {
		return
	}
	if w.woken = w.grant(); w.woken != nil {
		w.woken.onGrant()
	}
}

func (r *route) wakeAll() {
	for t := range r.tickets.All() {
		t.Wake()
	}
}

// WakeAll wakes every ticket, so that its holder can look for a reason to stop.
func (s *Sender) WakeAll() {
	s.inbox.wakeAll()
	s.replies.wakeAll()
	for _, r := range s.mailboxes {
		r.wakeAll()
	}
}

// Open adds the route of a mailbox, whose frames have this header.
func (s *Sender) Open(h wire.Header, limit int) {
	r := newRoute(window{limit: limit, loose: true})
	s.mailboxes[h], s.recent = &r, found{}
	if h.Kind() == wire.Mail {
		s.tags++
		s.inbox.wakeAll()
	}
}

// Close undoes Open. A second call does nothing.
func (s *Sender) Close(h wire.Header) {
	r := s.mailboxes[h]
	if r == nil {
		return
	}
	delete(s.mailboxes, h)
	s.recent = found{}
	if h.Kind() == wire.Mail {
		s.tags--
	}
	r.wakeAll()
}
