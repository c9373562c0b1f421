//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"context"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// Active labels an active message, as a Tag labels a tagged one. Its receiver
// sees the label and the data's size first, and then says where the data goes.
type Active struct {
	// ID is the handler's id to a C peer. Among Go programs its meaning is up to them.
	ID uint16
	// Header is at most about 8,100 bytes. Over RDMA, the device's MTU bounds it too.
	Header []byte
	// Reply lets the receiver use ActiveMessage.Sender. UCX drops such a message if
	// it finds the sender gone when it arrives, so stay for the reply.
	Reply bool
}

// SendActive is Send for an active message. It keeps neither the header nor data.
//
// If both fit in the largest header, they go at once. Larger data waits for the
// receiver to take or refuse it, and so does SendActive. It returns nil either way,
// unless a C peer's handler returns an error, which is ErrRefused.
func (ep *Endpoint) SendActive(ctx context.Context, a Active, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return ep.engine().SendActive(ctx, engine.Active(a), data)
}

// StartSendActive is StartSend for an active message. It copies the header.
// ErrRefused shows only in the Request.
func (ep *Endpoint) StartSendActive(a Active, b *Buffer, off, n int) (Request, error) {
	r, err := ep.engine().StartSendActive(engine.Active(a), engine.Part{Buffer: b.engine(), Offset: off, Len: n})
	return Request(r), err
}

// ActiveMessage is an active message that has arrived, though its data may still
// be with the sender. It is a small value; its copies are the same message.
type ActiveMessage engine.Message

// RecvActive returns the worker's next active message, of any id, in each sender's
// order. The caller must Release it. It needs WorkerConfig.ActiveMessages.
//
// A RecvActive that ends with its context has consumed nothing. While 64 messages
// wait, the worker counts as a full pool, and holds senders back.
func (w *Worker) RecvActive(ctx context.Context) (ActiveMessage, error) {
	m, err := w.engine().RecvActive(ctx)
	return ActiveMessage(m), err
}

// ID is the one that the sender gave.
func (m ActiveMessage) ID() uint16 { return engine.Message(m).ID() }

// Header is valid until Release, even if the worker is closed. It panics after Release.
func (m ActiveMessage) Header() []byte { return engine.Message(m).Header() }

// Size is that of the data.
func (m ActiveMessage) Size() int { return engine.Message(m).Size() }

// Data returns the data, of up to 64 MiB, in a pooled buffer that is valid until
// Release. It waits only for data that is still with the sender. If ctx ends first,
// the transfer goes on: call Data again, or Release.
func (m ActiveMessage) Data(ctx context.Context) ([]byte, error) { return engine.Message(m).Data(ctx) }

// ReadInto puts the data at off in b, straight from the sender if it is still there.
// If it does not fit, that is an error, and the data can still be taken.
//
// If ctx ends first, the transfer goes on, also after Release, and goes on writing
// to b. The same call again waits for it.
func (m ActiveMessage) ReadInto(ctx context.Context, b *Buffer, off int) error {
	return engine.Message(m).ReadInto(ctx, b.engine(), off)
}

// Sender returns the endpoint to reply on, if the sender has set Active.Reply. It
// stays valid after Release.
//
// It is this worker's own endpoint to the sender, if UCX has paired one with the
// sender's, as it always does for a listener. Otherwise it is made at the first call,
// ends when the sender goes, and needs no Close.
func (m ActiveMessage) Sender() (*Endpoint, error) {
	ep, err := engine.Message(m).Sender()
	return (*Endpoint)(ep), err
}

// Release ends the message. Data that is still with the sender is refused: it never
// moves, and the send ends. A second Release does nothing.
func (m ActiveMessage) Release() { engine.Message(m).Release() }
