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
	cost   int // of link's window, for all frames sent; only the sender uses this
	over   bool
	failed error // the status of an attempt to begin again
}

type sentFrame struct {
	kind frameKind
	body mem.BufferSlice
}

func (r *replay) add(kind frameKind, body mem.BufferSlice) {
	if !r.over && r.withinWindow() {
		body.Ref()
		r.frames = append(r.frames, sentFrame{kind, body})
	} else {
		r.forget()
	}
	r.cost += body.Len() + frameOverhead
}

// withinWindow reports that the next frame can go even if the server has taken none.
func (r *replay) withinWindow() bool { return r.cost < link.StreamWindow }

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

// withRetries runs use on the stream, and on its successor each time that use gives ErrNotProcessed.
func (s *clientStream) withRetries(use func(*link.Stream) error) (err error) {
	s.mu.Lock()
	stream := s.stream
	s.mu.Unlock()
	for err == nil {
		if err = use(stream); !errors.Is(err, link.ErrNotProcessed) {
			break
		}
		stream, err = s.reopen(stream, err)
	}
	return err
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
	return s.withRetries(func(stream *link.Stream) error {
		if err := sendFrame(s.ctx, stream, kind, body); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if stream != s.stream { // the receiver has moved on meanwhile, without this frame
			return link.ErrNotProcessed
		}
		s.replay.add(kind, body)
		return nil
	})
}
