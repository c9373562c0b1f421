package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Active is what an active message is sent with. It is ucp.Active.
type Active struct {
	ID     uint16
	Header []byte
	Reply  bool
}

var (
	errPeerHasNoInbox = errors.New("ucp: the peer's worker takes no active messages: set WorkerConfig.ActiveMessages there")
	errNoInbox        = errors.New("ucp: this worker takes no active messages, nor their replies: set WorkerConfig.ActiveMessages")
)

// activeLabel checks a for a message of size bytes. The caller holds the lock.
func (ep *Endpoint) activeLabel(a Active, size int) (ucx.Label, error) {
	w := ep.w
	switch {
	case ep.state != open:
		return ucx.Label{}, ep.cause
	case ep.traits != nil && !ep.traits.ActiveMessages:
		return ucx.Label{}, errPeerHasNoInbox
	case a.Reply && w.inbox == nil:
		return ucx.Label{}, errNoInbox
	case len(a.Header) > w.c.MaxHeader():
		return ucx.Label{}, fmt.Errorf("ucp: a header of %d bytes is over this worker's limit of %d: send the rest as data",
			len(a.Header), w.c.MaxHeader())
	}
	// What does not fit in one segment could go in several. But UCX would join those in
	// memory of its own, hold no sender back, and drop them if the sender has gone.
	several := size > w.c.MaxHeader()-len(a.Header)
	return ucx.Label{Tag: uint64(a.ID), Active: true, Reply: a.Reply, Rendezvous: several, Header: a.Header}, nil
}

// SendActive is SendLocked for an active message, and takes the lock.
func (ep *Endpoint) SendActive(ctx context.Context, a Active, p []byte) error {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	label, err := ep.activeLabel(a, len(p))
	if err != nil {
		return err
	}
	if len(p) > smallMax {
		return ep.sendLarge(ctx, label, [][]byte{p})
	}
	o, err := ep.admitSend(ctx)
	if err != nil {
		return err
	}
	return ep.finishSmall(ctx, o, ep.c.SendSmallActive(o.c, label, p), len(a.Header)+len(p))
}

// StartSendActive is StartSendLocked for an active message, and takes the lock.
func (ep *Endpoint) StartSendActive(a Active, part Part) (Request, error) {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	label, err := ep.activeLabel(a, part.Len)
	if err != nil {
		return Request{}, err
	}
	return ep.StartSendLocked(label, part)
}
