package grpclink

import (
	"sync"

	"google.golang.org/grpc/mem"

	"github.com/ucxrx/ucxrx/link"
)

// sentLog is what a client has sent on a stream, until a handler is known to have it. That is so
// once the server has sent something, or has taken more than the window, which bounds the log.
type sentLog struct {
	cost int // of link's window, for all messages sent; only the sender uses this

	mu        sync.Mutex
	messages  []sentMessage
	closed    bool // by CloseSend
	forgotten bool
	sealed    bool // the stream was refused, and the log is its successor's
}

type sentMessage struct {
	value any // only for stats handlers, since the program may have changed it
	data  mem.BufferSlice
}

// add and close report false if the log is sealed.

func (l *sentLog) add(value any, data mem.BufferSlice) bool {
	if !l.withinWindow() {
		l.forget()
	}
	l.cost += data.Len() + frameOverhead
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.forgotten && !l.sealed {
		data.Ref()
		l.messages = append(l.messages, sentMessage{value, data})
	}
	return !l.sealed
}

func (l *sentLog) close() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sealed {
		l.closed = true
	}
	return !l.sealed
}

// withinWindow reports that the next frame can go even if the server has taken none.
func (l *sentLog) withinWindow() bool { return l.cost < link.StreamWindow }

// seal keeps the log as it is from now on. It reports false if that is not whole.
func (l *sentLog) seal() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.forgotten {
		l.sealed = true
	}
	return l.sealed
}

func (l *sentLog) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sealed {
		return
	}
	for _, m := range l.messages {
		m.data.Free()
	}
	l.messages, l.forgotten = nil, true
}
