package flow

import (
	"math"

	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Hear takes a frame of flow control, from Open to Dry. Its error is a violation.
func (s *Sender) Hear(h wire.Header, payload []byte) error {
	switch mail := wire.Mail.With(h.Value()); h.Kind() {
	case wire.Open:
		limit := number(payload, 0)
		if limit == 0 || s.mailboxes[mail] != nil || s.tags == MostMailboxes {
			return wire.Violation("a mailbox too many, or one without a window")
		}
		s.Open(mail, limit)
	case wire.Close:
		s.Close(mail)
	case wire.InboxCredit:
		return credit(&s.inbox.window, int(h.Value()))
	case wire.SharedCredit:
		s.dry = false
		return credit(&s.shared, int(h.Value()))
	case wire.MailboxCredit:
		if r := s.mailboxes[wire.Header(wire.Word(payload, 0))]; r != nil { // else its stream has ended
			r.window.free(number(payload, 1))
			r.window.wakeNext(nil)
		}
	case wire.Dry:
		s.dry = true
		for c := range s.shared.waiting.All() {
			c.onGrant()
		}
	}
	return nil
}

// number leaves room to add any message's size.
func number(payload []byte, i int) int { return int(min(wire.Word(payload, i), math.MaxInt/2)) }

func credit(w *window, size int) error {
	if size > w.used {
		return wire.Violation("more credit than was used")
	}
	w.free(size)
	w.wakeNext(nil)
	return nil
}
