package grpclink

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"sync"
)

// inflow is what has arrived for a stream's reader. The flow's lock guards it.
type inflow struct {
	frames      []frame // in no order, since a server takes them on many goroutines
	taken, told uint32  // the cost of those that the reader has taken, and what the peer knows of that
	closed      bool
	closedAt    uint32
	arrived     sync.Cond
	waiting     bool

	unread []byte // of the frame that was taken last; the reader's alone
}

func yield() { runtime.Gosched() }

func keep(fr frame) []byte {
	if fr.kind != frameData {
		return nil
	}
	return bytes.Clone(fr.body)
}

// add reports false if the peer had no right to send fr.
func (in *inflow) add(fr frame, body []byte) bool {
	switch fr.kind {
	case frameData:
		if len(in.frames) > window || len(body) == 0 { // closing may send one more
			return false
		}
		in.frames = append(in.frames, frame{at: fr.at, body: body})
	case frameEnd:
		in.closed, in.closedAt = true, fr.at
	default:
		return true
	}
	in.arrived.Signal()
	return true
}

// next waits for a message, which the caller may keep. After the peer's last one it gives io.EOF.
func (f *flow) next() (message []byte, err error) {
	in := &f.in
	if len(in.unread) == 0 {
		if in.unread, err = f.nextFrame(); err != nil {
			return nil, err
		}
	}
	message, in.unread, err = cutCounted(in.unread)
	return message, err
}

func (f *flow) nextFrame() ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	in := &f.in
	for {
		i := slices.IndexFunc(in.frames, func(fr frame) bool { return fr.at == in.taken })
		switch {
		case i >= 0:
			body := in.frames[i].body
			in.frames = slices.Delete(in.frames, i, i+1)
			in.taken += cost(len(body))
			f.sendDue()
			return body, nil
		case in.closed && in.closedAt == in.taken:
			return nil, io.EOF
		case f.cause != nil:
			return nil, f.cause
		}
		in.waiting = true
		in.arrived.Wait()
		in.waiting = false
	}
}
