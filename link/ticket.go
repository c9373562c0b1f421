package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/bulk"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// These are the way out for a message that has to wait for room, or to be offered.

// sender is a goroutine whose message has to wait.
type sender struct {
	ticket flow.Ticket
	waiter wait.List
}

var spareSenders = sync.Pool{New: func() any {
	s := new(sender)
	s.ticket.Wake = s.waiter.WakeAll
	return s
}}

func (out *outbound) sendWithTicket(ctx context.Context, h wire.Header, c *call, size int, parts [][]byte) error {
	s := spareSenders.Get().(*sender)
	defer spareSenders.Put(s)
	s.ticket.Issue(h, size)
	defer out.windows.Return(&s.ticket)
	for {
		var err error
		switch out.windows.Advance(&s.ticket) {
		case flow.Ended:
			return ErrStreamEnded
		case flow.Send:
			out.windows.Spend(&s.ticket)
			return out.emit(s.ticket.As, c, size, parts)
		case flow.Wait:
			err = out.awaitReceiver(ctx, s, true)
		case flow.Offer:
			if err = out.offer(ctx, s, c, size, parts); !errors.Is(err, bulk.ErrMoved) {
				return err
			}
			err = nil
		}
		if err = cmp.Or(err, out.barrier(h.Kind())); err != nil {
			return err
		}
	}
}

// awaitReceiver counts the time if the wait is for room, and not for the message to move.
func (out *outbound) awaitReceiver(ctx context.Context, s *sender, forRoom bool) error {
	if s.ticket.As.Kind() == wire.Reply {
		out.onReplyWait()
	} else if forRoom {
		out.waited.start()
		defer out.waited.stop()
	}
	return out.conn.await(ctx, &s.waiter)
}

// offer has the receiver pull a message. Until all of it is on its way, it can be given up.
func (out *outbound) offer(ctx context.Context, s *sender, c *call, size int, parts [][]byte) error {
	t := &s.ticket
	o := out.mover.Offer(t.As, size, parts, t.Wake)
	defer out.mover.Retire(o)
	for {
		err := cmp.Or(out.barrier(t.As.Kind()), o.Err)
		switch {
		case errors.Is(err, bulk.ErrUnwanted): // its caller has counted it
			out.sent.add(1, size)
			return nil
		case err != nil:
			return err
		case out.windows.Moved(t):
			return bulk.ErrMoved
		case o.Served():
			var timeout wire.Timeout
			if c != nil {
				timeout = out.enrol(c)
			}
			out.sent.add(1, size)
			out.mover.Commit(o, timeout)
			out.windows.Spend(t)
			return out.awaitChunks(ctx, o)
		}
		if err := out.awaitReceiver(ctx, s, !o.Begun()); err != nil {
			return err
		}
	}
}

// awaitChunks polls until the last chunks have left, which spares them a copy.
func (out *outbound) awaitChunks(ctx context.Context, o *bulk.Offer) error {
	for out.mover.InUse(o) {
		switch err := out.conn.await(ctx, &out.drained); {
		case out.conn.phase == closed: // the peer has confirmed everything
			return nil
		case out.conn.ended():
			return out.conn.cause
		case err != nil:
			return fmt.Errorf("link: send: %w; %w", err, ucp.ErrInFlight)
		}
	}
	return nil
}
