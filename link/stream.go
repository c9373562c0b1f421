package link

import (
	"cmp"
	"context"
	"errors"

	"github.com/ucxrx/ucxrx/link/internal/calls"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// StreamWindow is the limit of a Stream in each direction, as that of a Mailbox.
const StreamWindow = flow.StreamWindow

// Stream is the messages that go beside one call, both ways, until it is answered or
// given up. Each end has a mailbox for them from the moment when the call is sent or
// arrives. So the caller need not wait for the callee, and no tag must be agreed.
type Stream struct {
	// The peer's lock guards these.
	box  Mailbox
	out  wire.Header // of the frames that it sends
	call *call       // at the caller, until Recv or Close has taken the answer
}

// Open sends a call as CallParts does, but returns at once with its stream, which the
// caller must Close. The call has ctx's deadline; Close gives it up.
func (p *Peer) Open(ctx context.Context, tag uint32, parts ...[]byte) (*Stream, error) {
	if err := ctx.Err(); err != nil {
		return nil, unseenError{err}
	}
	deadline, _ := ctx.Deadline()
	s := newStream(p, tag)
	defer p.lock().Unlock()
	s.call = p.out.calls.New()
	s.call.Of.deadline, s.call.Of.stream = deadline, s
	if err := p.out.send(ctx, wire.StreamCall.With(tag), s.call, parts); err != nil {
		return nil, cmp.Or(s.close(ctx, err), err)
	}
	return s, nil
}

// Stream is that of a call which came from Peer.Open, and else nil. It ends with
// the call, and messages that have not been taken by then are dropped.
func (m Message) Stream() *Stream {
	if m.place.role != roleStreamCall {
		return nil
	}
	defer m.from.lock().Unlock()
	if b := m.from.mailboxes[wire.ToCallee.With(m.label.call)]; b != nil {
		return b.stream
	}
	s := newStream(m.from, m.Tag())
	s.out, s.box.err = wire.ToCaller.With(m.label.call), ErrStreamEnded
	return s
}

func newStream(p *Peer, tag uint32) *Stream {
	s := &Stream{box: Mailbox{peer: p, tag: tag, queue: new(queue), debt: flow.NewDebt(StreamWindow)}}
	s.box.stream = s
	return s
}

// begin takes the headers of the frames that it receives and sends.
func (s *Stream) begin(in, out wire.Header) {
	p := s.box.peer
	s.box.header, s.out = in, out
	p.mailboxes[in] = &s.box
	p.out.windows.Open(out, StreamWindow)
}

// end stops the messages in both directions. Those that have arrived can still be taken.
func (s *Stream) end(why error) {
	if p := s.box.peer; s.box.err == nil {
		s.box.shut(why)
		p.arrivals.discard(s.box.header)
		p.out.windows.Close(s.out)
	}
}

// Send is Peer.SendParts for a message to the stream's other end. Once the call is over
// it gives ErrStreamEnded, or an error with ErrNotProcessed if the peer has refused it.
func (s *Stream) Send(ctx context.Context, parts ...[]byte) error {
	p := s.box.peer
	err := p.send(ctx, s.out, parts)
	if err == nil {
		return nil
	}
	defer p.lock().Unlock()
	if errors.Is(s.box.err, ErrNotProcessed) {
		return s.box.err
	}
	return err
}

// Recv is a Mailbox's, and its messages have the call's tag. After the last of them, the
// caller gets what Call would return: a message for which IsReply is true, or an error.
// From then on, and at the callee once the call is over, it gives ErrStreamEnded or that error.
func (s *Stream) Recv(ctx context.Context) (m Message, err error) {
	if err = ctx.Err(); err != nil {
		return m, err
	}
	p := s.box.peer
	mu := p.lock()
	m, err = s.box.next(ctx)
	if c := s.call; err != nil && c != nil && s.box.queue.empty() && (s.box.err != nil || p.conn.ended()) {
		s.call = nil
		s.end(ErrStreamEnded)
		m, err = p.conclude(ctx, c, cmp.Or(p.conn.cause, errShutdown))
		m.label.tag, s.box.err = s.box.tag, cmp.Or(err, ErrStreamEnded)
	}
	mu.Unlock()
	return m, err
}

// Len is how many messages Recv would return without waiting, apart from the reply.
func (s *Stream) Len() int { return s.box.Len() }

// Close drops what is unreceived, and ends each Send and Recv. At the caller it gives up
// a call that has no answer yet. The callee need not call it. A second Close does nothing.
func (s *Stream) Close() {
	defer s.box.peer.lock().Unlock()
	why := context.Canceled
	if s.call != nil && calls.HasPassed(s.call.Of.deadline) {
		why = context.DeadlineExceeded
	}
	_ = s.close(context.Background(), why) // nobody waits for the result
}

// close gives the result of a call that is still open.
func (s *Stream) close(ctx context.Context, why error) (err error) {
	c := s.call
	s.call = nil
	s.end(ErrStreamEnded)
	s.box.dropAll()
	if c != nil {
		var reply Message
		reply, err = s.box.peer.conclude(ctx, c, why)
		reply.releaseLocked()
	}
	return err
}
