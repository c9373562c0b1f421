//go:build linux && cgo && !ucxrx_noucx

package ucp

import (
	"context"

	"github.com/ucxrx/ucxrx/internal/engine"
)

// Receive is one plain receive, for programs that know their sizes and need no
// pool.
type Receive engine.Receive

// StartRecv posts a receive for one message that matches f, into the n bytes
// of b at off. UCX destroys a larger message: Wait then gives its Info and
// ErrTruncated. A worker takes up to 262,144 pending sends and receives.
func (w *Worker) StartRecv(f Filter, b *Buffer, off, n int) (*Receive, error) {
	return w.StartRecvParts(f, Part{b, off, n})
}

// StartRecvParts is StartRecv into parts, which the message fills in turn. They need
// not be those that it was sent from.
func (w *Worker) StartRecvParts(f Filter, parts ...Part) (*Receive, error) {
	r, err := w.engine().StartRecv(uint64(f.Tag), uint64(f.Mask), engineParts(parts)...)
	return (*Receive)(r), err
}

// Wait returns the result. If ctx ends first, or with ErrWedged or the news that UCX
// may have dropped messages, the receive stays posted: Wait again, or Cancel.
func (r *Receive) Wait(ctx context.Context) (Info, error) {
	tag, size, err := (*engine.Receive)(r).Wait(ctx)
	return Info{Tag(tag), size}, err
}

// Cancel withdraws the receive and reports true, unless a message has already
// matched it. Wait then gives ErrCanceled or that message.
func (r *Receive) Cancel() bool { return (*engine.Receive)(r).Cancel() }

// Probe makes progress once and describes the oldest message that matches f
// and that no receive has taken. The message stays for the next such receive.
// If there is none, it fails once after UCX may have dropped messages.
func (w *Worker) Probe(f Filter) (info Info, found bool, err error) {
	tag, size, found, err := w.engine().Probe(uint64(f.Tag), uint64(f.Mask))
	return Info{Tag(tag), size}, found, err
}
