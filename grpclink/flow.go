package grpclink

import (
	"context"
	"encoding/binary"

	"google.golang.org/grpc/mem"

	"github.com/ucxrx/ucxrx/link"
)

const (
	// A sender waits while its reader is a window behind. So a stream that nobody
	// reads holds that much, and one message.
	window = 256 << 10
	// creditStep is how much a reader takes before it says so.
	creditStep = window / 4
	// messageOverhead is what a message costs beyond its size. It covers a mailbox's own.
	messageOverhead = 32
	// creditRoom is more than the credits that a sender can leave unread.
	creditRoom = 1 << 10
)

// flow carries the frames of one stream, both ways, and is the same at both ends.
// They have the stream's number as their tag, and credits the next. The goroutines
// that send and receive do all the work, each waiting at a mailbox of its own.
//
// Its errors are link's, or errMalformed.
type flow struct {
	peer            *link.Peer
	number          uint32
	frames, credits *link.Mailbox

	inFlight int // the sender's: the cost of what it has no credit for
	owed     int // the receiver's: the cost of what it has taken, and not yet credited
}

// openFlow fails if the number is in use.
func openFlow(peer *link.Peer, number uint32, maxRecv int) (f *flow, err error) {
	f = &flow{peer: peer, number: number}
	// The header, the last message and the end come on top of the window.
	if f.frames, err = peer.Mailbox(number, window+maxRecv+envelope); err != nil {
		return nil, err
	}
	if f.credits, err = peer.Mailbox(number+1, creditRoom); err != nil {
		f.frames.Close()
		return nil, err
	}
	return f, nil
}

func (f *flow) close() {
	f.frames.Close()
	f.credits.Close()
}

// send waits for the window, and does not keep message.
func (f *flow) send(ctx context.Context, message mem.BufferSlice) error {
	for f.inFlight >= window {
		if err := f.awaitCredit(ctx); err != nil {
			return err
		}
	}
	err := f.peer.SendParts(ctx, f.number, appendParts(append(make([][]byte, 0, 4), messageHead), message)...)
	if err == nil {
		f.inFlight += message.Len() + messageOverhead
	}
	return err
}

var messageHead = []byte{byte(frameMessage)}

// sendFrame is for one that needs no window.
func sendFrame(ctx context.Context, to *link.Peer, number uint32, kind frameKind, body []byte) error {
	return to.SendParts(ctx, number, []byte{byte(kind)}, body)
}

func (f *flow) awaitCredit(ctx context.Context) error {
	m, err := f.credits.Recv(ctx)
	if err != nil {
		return err
	}
	defer m.Release()
	credit, size := binary.Uvarint(m.Bytes())
	if size <= 0 || credit > uint64(f.inFlight) {
		return errMalformed
	}
	f.inFlight -= int(credit)
	return nil
}

func (f *flow) sendCredit(ctx context.Context) error {
	credit := binary.AppendUvarint(nil, uint64(f.owed))
	f.owed = 0
	return f.peer.Send(ctx, f.number+1, credit)
}

// next's caller releases the frame.
func (f *flow) next(ctx context.Context) (frame, error) {
	fr, err := nextFrame(ctx, f.frames)
	if err != nil || fr.kind != frameMessage {
		return fr, err
	}
	f.owed += len(fr.body) + messageOverhead
	if f.owed >= creditStep {
		_ = f.sendCredit(ctx) // the frames that have come are still good, and the next wait fails too
	}
	return fr, nil
}

// frame is a received link message of a stream.
type frame struct {
	kind frameKind
	body []byte
	link.Message
}

func nextFrame(ctx context.Context, from *link.Mailbox) (frame, error) {
	m, err := from.Recv(ctx)
	if err != nil {
		return frame{}, err
	}
	b := m.Bytes()
	if len(b) == 0 {
		m.Release()
		return frame{}, errMalformed
	}
	return frame{kind: frameKind(b[0]), body: b[1:], Message: m}, nil
}
