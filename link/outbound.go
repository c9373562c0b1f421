package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/iov"
	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/bulk"
	"github.com/ucxrx/ucxrx/link/internal/calls"
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// mostBacklog is what a peer may leave untaken before its answers wait.
const mostBacklog = 1 << 20

// outbound takes messages, calls and answers through flow control to the carrier. The
// peer's lock guards it. Each gets its place in the order when it has all its room, so
// one that waits holds back only those behind it in the same window.
type outbound struct {
	conn        *connection
	mover       *bulk.Mover
	windows     *flow.Sender
	onReplyWait func()
	onHold      func() // is called when held becomes true
	name        string
	maxSize     int

	calls   calls.Outgoing[caller]
	drained wait.List // the carrier has sent something that had to wait
	held    bool      // it has held a frame back since Node.Recv last flushed it
	sent    traffic
	waited  stopwatch

	parts [][]byte // room for a frame's, so that the caller's list stays on its stack
	words wire.Words
}

// signal sends a frame that has only numbers.
func (out *outbound) signal(h wire.Header, numbers ...uint64) {
	if c := out.conn.carrier; c != nil {
		c.Post(h, out.words.Of(numbers...))
	}
}

// wakeAll has the senders look for a barrier.
func (out *outbound) wakeAll() {
	out.windows.WakeAll()
	out.drained.WakeAll()
}

// barrier says why a frame of this kind cannot go. An answer that has begun outlasts the goodbye's start.
func (out *outbound) barrier(k wire.Kind) error {
	switch {
	case k.IsCall() && out.calls.ShuttingDown():
		return errShutdown
	case k.IsQueued() || out.conn.ended():
		return out.conn.cause
	}
	return nil
}

func (out *outbound) tooLarge(size, parts int) error {
	if parts > iov.MaxParts {
		return fmt.Errorf("link: %w: %d parts are over the limit of %d: join some, or send several", ErrTooLarge, parts, iov.MaxParts)
	}
	return fmt.Errorf("link: %w: %d bytes, and the MaxSize of peer %q is %d: split it, or raise that",
		ErrTooLarge, size, out.name, out.maxSize)
}

// send waits for the message's room, and sends it. c is nil unless the message is a call.
func (out *outbound) send(ctx context.Context, h wire.Header, c *call, parts [][]byte) error {
	k, size := h.Kind(), iov.Size(parts)
	if err := out.barrier(k); err != nil {
		return err
	}
	if size > out.maxSize && k.IsProgramData() || len(parts) > iov.MaxParts {
		return out.tooLarge(size, len(parts))
	}
	if !k.IsQueued() && size <= wire.MaxWhole {
		return out.answer(ctx, h, size, parts)
	}
	if as, ok := out.windows.Take(h, size); ok {
		return out.emit(as, c, size, parts)
	}
	return out.sendWithTicket(ctx, h, c, size, parts)
}

// answer sends one that fits a frame. It needs no window, since its caller is waiting to take it.
func (out *outbound) answer(ctx context.Context, h wire.Header, size int, parts [][]byte) error {
	for out.conn.carrier.Backlog() >= mostBacklog {
		out.onReplyWait()
		if err := cmp.Or(out.conn.await(ctx, &out.drained), out.barrier(h.Kind())); err != nil {
			return err
		}
	}
	return out.emit(h, nil, size, parts)
}

// enrol gives a call its id, at the moment when it gets its place in the order.
func (out *outbound) enrol(c *call) wire.Timeout {
	out.calls.Enrol(c)
	if s := c.Of.stream; s != nil {
		s.begin(wire.ToCaller.With(c.ID()), wire.ToCallee.With(c.ID()))
	}
	return wire.TimeoutOf(c.Of.deadline)
}

// emit sends a message that has its room, in one frame.
func (out *outbound) emit(h wire.Header, c *call, size int, parts [][]byte) error {
	out.sent.add(1, size)
	var timeout wire.Timeout
	if c != nil {
		timeout, size = out.enrol(c), size+wire.WordSize
	}
	if size > carrier.CopyMax {
		if sent, err := out.emitInPlace(h, timeout, size, parts); sent {
			return err
		}
	}
	payload, held := out.conn.carrier.Begin(h, size)
	if c != nil {
		wire.PutWord(payload, uint64(timeout))
		payload = payload[wire.WordSize:]
	}
	iov.Gather(payload, parts)
	if held {
		return nil
	}
	return out.push(h, size)
}

func (out *outbound) push(h wire.Header, size int) error {
	held, err := out.conn.carrier.Push(h, size)
	if held && !out.held && !out.conn.ended() {
		out.held = true
		out.onHold()
	}
	return err
}

// sendSmall is send for a small plain message that need not wait, and does nothing for
// any other. It takes a quarter off the time of a stream of them.
func (out *outbound) sendSmall(h wire.Header, data []byte) (sent bool, err error) {
	if out.conn.cause != nil || len(data) > min(out.maxSize, carrier.CopyMax) {
		return false, nil
	}
	if h, sent = out.windows.Take(h, len(data)); !sent {
		return false, nil
	}
	out.sent.add(1, len(data))
	payload, held := out.conn.carrier.Begin(h, len(data))
	copy(payload, data)
	if !held {
		err = out.push(h, len(data))
	}
	return true, err
}

func (out *outbound) emitInPlace(h wire.Header, timeout wire.Timeout, size int, parts [][]byte) (sent bool, err error) {
	out.parts = out.parts[:0]
	if h.Kind().IsCall() {
		out.parts = append(out.parts, out.words.Of(uint64(timeout)))
	}
	out.parts = append(out.parts, parts...)
	defer clear(out.parts)
	return out.conn.carrier.SendInPlace(h, size, out.parts)
}

func wasSent(err error) bool { return err == nil || errors.Is(err, ucp.ErrInFlight) }
