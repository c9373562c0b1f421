package grpclink

import (
	"context"
	"errors"

	"google.golang.org/grpc/mem"

	"github.com/ucxrx/ucxrx/link"
)

// A client sends on a new stream at once. A server that is stopping may refuse the stream
// later, and it then begins again at the next server, with the frames sent so far.

// replay is those frames, until a handler is known to have the stream. That is so once the
// server has sent something, or has taken more than the window, which bounds them.
type replay struct {
	frames []sentFrame
	cost   int
	over   bool
	failed error // the status of an attempt to begin again
}

type sentFrame struct {
	kind frameKind
	body mem.BufferSlice
}

func (r *replay) add(kind frameKind, body mem.BufferSlice) {
	if r.over || r.cost >= link.StreamWindow {
		r.forget()
		return
	}
	body.Ref()
	r.frames = append(r.frames, sentFrame{kind, body})
	r.cost += body.Len() + frameOverhead
}

func (r *replay) forget() {
	for _, fr := range r.frames {
		fr.body.Free()
	}
	r.frames, r.over = nil, true
}

// open begins the stream at a server, and gives a status. It takes the refusal of the one before, or nil.
func (s *clientStream) open(ctx context.Context, refusal error) error {
	return s.attempt(ctx, opening{stream: true}, refusal, func(o opening) error {
		stream, err := s.peer.Open(ctx, 0, o.appendTo(nil))
		if err != nil {
			return err
		}
		if s.stream != nil {
			s.stream.Close()
		}
		s.stream = stream
		for _, fr := range s.replay.frames {
			if err = sendFrame(ctx, stream, fr.kind, fr.body); err != nil {
				break
			}
		}
		if errors.Is(err, link.ErrStreamEnded) { // the server has answered already
			return nil
		}
		return err
	})
}

func (s *clientStream) current() *link.Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream
}

// reopen gives the successor of a stream that was refused. The sender and the receiver may both ask.
func (s *clientStream) reopen(refused *link.Stream, refusal error) (*link.Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r := &s.replay; {
	case r.failed != nil || s.stream != refused:
	case r.over:
		return nil, refusal
	default:
		r.failed = s.open(s.ctx, refusal)
	}
	return s.stream, s.replay.failed
}

// commit is for a stream that will not begin again.
func (s *clientStream) commit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replay.forget()
}

// sendFrame does not keep body after the stream has finished.
func (s *clientStream) sendFrame(kind frameKind, body mem.BufferSlice) error {
	for stream := s.current(); ; {
		err := sendFrame(s.ctx, stream, kind, body)
		if errors.Is(err, link.ErrNotProcessed) {
			if stream, err = s.reopen(stream, err); err == nil {
				continue
			}
		}
		if err != nil {
			return err
		}
		s.mu.Lock()
		sentOn := stream
		if stream = s.stream; stream == sentOn {
			s.replay.add(kind, body)
		}
		s.mu.Unlock()
		if stream == sentOn { // else the receiver has moved on meanwhile, without this frame
			return nil
		}
	}
}
