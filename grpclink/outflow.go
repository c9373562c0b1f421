package grpclink

import (
	"errors"
	"io"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
)

// outflow is what a stream sends. A lone message leaves at once. Those that find
// the reader behind gather in a batch, which leaves when it is full or the reader
// has caught up. The flow's lock guards it.
type outflow struct {
	sent, taken  uint32 // the cost of the data frames, and of those that the peer's program has taken
	batch, spare []byte
	head         [frameHeadSize]byte
	busy         bool // a goroutine is in link's Send, without the lock
	closed       bool
	changed      sync.Cond
	waiting      bool
}

// backedUp reports that so much is untaken that credit is sure to come.
func (out *outflow) backedUp() bool { return out.sent-out.taken >= creditStep }

// credit reports false if the peer claims more than it can have been sent. Frames may
// overtake each other, so the counts are totals, which wrap around.
func (out *outflow) credit(taken uint32) bool {
	if int32(taken-out.taken) > 0 {
		out.taken = taken
		out.changed.Broadcast()
	}
	return int32(out.sent-out.taken) >= 0
}

// errEnded is a send's result on a flow that has a cause, or has been closed.
var errEnded = io.EOF

// send does not keep message. If that is refused, it gives a status, and the flow goes on.
func (f *flow) send(message mem.BufferSlice) error {
	if err := f.ctx.Err(); err != nil {
		f.end(status.FromContextError(err).Err())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	out, size := &f.out, lengthSize+message.Len()
	if len(out.batch) > 0 && len(out.batch)+size > unit && f.awaitWindow() {
		f.sendBatch()
	}
	if size > unit {
		return f.sendLarge(message)
	}
	if !f.open() {
		return errEnded
	}
	out.batch = appendLength(out.batch, message.Len())
	for _, piece := range message {
		out.batch = append(out.batch, piece.ReadOnlyData()...)
	}
	f.sendDue()
	return nil
}

func (f *flow) sendLarge(message mem.BufferSlice) error {
	if !f.awaitWindow() {
		return errEnded
	}
	defer f.sendDue()
	return f.transmit(frameData, appendParts([][]byte{appendLength(nil, message.Len())}, message)...)
}

// signal sends a frame that needs no window.
func (f *flow) signal(kind frameKind, body []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.awaitTurn() {
		return errEnded
	}
	defer f.sendDue()
	return f.transmit(kind, body)
}

// closeSend sends the batch and then the end, without waiting for the reader.
func (f *flow) closeSend(body []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.awaitTurn() {
		return errEnded
	}
	f.out.closed = true
	f.out.changed.Broadcast()
	f.sendBatch()
	if f.cause != nil {
		return errEnded
	}
	defer f.sendDue()
	return f.transmit(frameEnd, body)
}

// The rest needs the lock.

func (f *flow) open() bool { return f.cause == nil && !f.out.closed }

// awaitTurn and awaitWindow report whether the flow is still open.

func (f *flow) awaitTurn() bool {
	for f.open() && f.out.busy {
		f.out.changed.Wait()
	}
	return f.open()
}

func (f *flow) awaitWindow() bool {
	for f.awaitTurn() && f.out.sent-f.out.taken >= window {
		f.out.waiting = true
		f.out.changed.Wait()
		f.out.waiting = false
	}
	return f.open()
}

// sendDue sends the batch or credit, if it is time. If another goroutine is sending,
// that one does so afterwards.
func (f *flow) sendDue() {
	for f.cause == nil && !f.out.busy {
		switch {
		case len(f.out.batch) > 0 && !f.out.backedUp():
			f.sendBatch()
		case f.in.taken-f.in.told >= creditStep && !f.in.closed:
			_ = f.transmit(frameCredit)
		default:
			return
		}
	}
}

func (f *flow) sendBatch() {
	out := &f.out
	if len(out.batch) == 0 {
		return
	}
	batch := out.batch
	out.batch, out.spare = out.spare[:0], batch
	if err := f.transmit(frameData, batch); err != nil && !errors.Is(err, errEnded) {
		f.endLocked(err) // their sends have returned, so the messages cannot be refused
	}
}

// transmit drops the lock while it sends a frame. A lost connection ends only the
// sending, since frames that came before the loss may still be on their way to the reader.
func (f *flow) transmit(kind frameKind, body ...[]byte) error {
	out, at := &f.out, f.out.sent
	head := frame{kind: kind, at: at, taken: f.in.taken}.appendHead(out.head[:0])
	if kind == frameData {
		out.sent += cost(sizeOf(body))
	}
	f.in.told = f.in.taken
	out.busy = true
	f.mu.Unlock()
	err := f.peer.SendParts(f.ctx, f.number, append(append(make([][]byte, 0, 4), head), body...)...)
	lost := err != nil && (f.ctx.Err() != nil || f.peer.Err() != nil)
	f.mu.Lock()
	out.busy = false
	out.changed.Broadcast()
	switch {
	case lost:
		out.closed = true
		return errEnded
	case err != nil:
		out.sent = at
		return linkStatus(f.ctx, err)
	}
	return nil
}

func sizeOf(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}
