//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/ucxrx/ucxrx/internal/engine"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Send sends p with tag t. It returns when UCX is done with the message, so a
// slow receiver slows the sender; that is not yet proof of delivery. It never
// keeps p, which may be any memory.
//
// When ctx ends, only the wait does: the message may still arrive, whole and
// unaltered, from a copy (see ErrInFlight). While an endpoint has 64 MiB of such copies, Send
// waits before it starts.
func (ep *Endpoint) Send(ctx context.Context, t Tag, p []byte) error {
	return ep.engine().Send(ctx, uint64(t), p)
}

// SendParts is Send for one message that is made of up to 262,144 parts, as if
// they were joined.
func (ep *Endpoint) SendParts(ctx context.Context, t Tag, parts ...[]byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	content, err := engine.Gather(parts)
	if err != nil {
		return fmt.Errorf("ucp: %w", err)
	}
	defer content.Done()
	mu := ep.engine().Mutex()
	mu.Lock()
	defer mu.Unlock()
	return ep.engine().SendContentLocked(ctx, uint64(t), content)
}

// Outgoing is one message for SendBatch.
type Outgoing struct {
	Tag  Tag
	Data []byte
}

// SendBatch is Send for each message in turn, and faster for messages of up to
// 64 bytes. It returns how many were sent. If ctx ends, the one after those may
// still arrive.
func (ep *Endpoint) SendBatch(ctx context.Context, messages []Outgoing) (sent int, err error) {
	first := (*engine.Outgoing)(unsafe.Pointer(unsafe.SliceData(messages))) // only the type of Tag differs
	return ep.engine().SendBatch(ctx, unsafe.Slice(first, len(messages)))
}

// Request is a send that was started. The zero Request has succeeded.
type Request engine.Request

// StartSend starts sending the n bytes of b at off, in place and without
// waiting. They must not change until the send has ended. Waiting is optional:
// a failure also shows in Flush and Err. A worker takes up to 262,144 pending
// sends and receives.
func (ep *Endpoint) StartSend(t Tag, b *Buffer, off, n int) (Request, error) {
	mu := ep.engine().Mutex()
	mu.Lock()
	defer mu.Unlock()
	r, err := ep.engine().StartSendLocked(ucx.Label{Tag: uint64(t)}, engine.Part{Buffer: b.engine(), Offset: off, Len: n})
	return Request(r), err
}

// StartSendParts is StartSend for one message that is made of parts, as if they were joined.
func (ep *Endpoint) StartSendParts(t Tag, parts ...Part) (Request, error) {
	mu := ep.engine().Mutex()
	mu.Lock()
	defer mu.Unlock()
	r, err := ep.engine().StartPartsLocked(ucx.Label{Tag: uint64(t)}, engineParts(parts))
	return Request(r), err
}

// Wait returns the send's result, as often as it is called. If ctx ends first,
// the send goes on, and goes on reading its buffer.
func (r Request) Wait(ctx context.Context) error { return engine.Request(r).Wait(ctx) }
