package grpclink

import (
	"context"

	"google.golang.org/grpc/mem"

	"github.com/ucxrx/ucxrx/link"
)

// frameKind is the first byte of each of a stream's link messages.
type frameKind uint8

const (
	frameMessage frameKind = iota
	frameHeader            // a server's first, unless the header is left to the ending
	frameEnd               // a client's last
)

// frameOverhead is what a frame costs of link's window beyond its body: its kind, and link's own 16.
const frameOverhead = 1 + 16

// frame is a received link message of a stream. The reply counts as a server's end.
type frame struct {
	kind frameKind
	body []byte
	link.Message
}

// nextFrame's caller releases the frame. Its errors are link's, or errMalformed.
func nextFrame(ctx context.Context, from *link.Stream) (frame, error) {
	m, err := from.Recv(ctx)
	switch b := m.Bytes(); {
	case err != nil:
		return frame{}, err
	case m.IsReply():
		return frame{kind: frameEnd, body: b, Message: m}, nil
	case len(b) == 0:
		m.Release()
		return frame{}, errMalformed
	default:
		return frame{kind: frameKind(b[0]), body: b[1:], Message: m}, nil
	}
}

// firstFrame is nextFrame, but also gives a frame that has come when ctx ends, since that may be the header.
func firstFrame(ctx context.Context, from *link.Stream) (frame, error) {
	fr, err := nextFrame(ctx, from)
	if err != nil && from.Len() > 0 {
		return nextFrame(context.Background(), from)
	}
	return fr, err
}

var frameHeads = [...]byte{byte(frameMessage), byte(frameHeader), byte(frameEnd)}

// sendFrame does not keep body.
func sendFrame(ctx context.Context, to *link.Stream, kind frameKind, body mem.BufferSlice) error {
	return to.Send(ctx, appendParts(append(make([][]byte, 0, 4), frameHeads[kind:][:1]), body)...)
}
