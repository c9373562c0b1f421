package engine

import (
	"context"

	"github.com/ucxrx/ucxrx/internal/ucx"
)

// batchLen is how many messages go to C in one call.
const batchLen = 64

// Outgoing is one message of a batch. It has the layout of ucp.Outgoing.
type Outgoing struct {
	Tag  uint64
	Data []byte
}

// SendBatch sends each message in turn, and returns how many were sent.
func (ep *Endpoint) SendBatch(ctx context.Context, messages []Outgoing) (sent int, err error) {
	ep.w.mu.Lock()
	defer ep.w.mu.Unlock()
	for sent < len(messages) && err == nil {
		var n int
		n, err = ep.sendSome(ctx, messages[sent:])
		sent += n
		ep.w.mu.GiveWay()
	}
	return sent, err
}

func (ep *Endpoint) sendSome(ctx context.Context, messages []Outgoing) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if m := messages[0]; len(m.Data) > ucx.BatchBytes {
		if err := ep.SendLocked(ctx, m.Tag, m.Data); err != nil {
			return 0, err
		}
		return 1, nil
	}
	o, err := ep.admitSend(ctx)
	if err != nil {
		return 0, err
	}
	sent, s := ep.c.SendBatch(o.c, ep.w.copyBatch(messages))
	ep.sends += uint64(sent)
	err = ep.finishSmall(ctx, o, s, ucx.BatchBytes)
	if err == nil && s == ucx.InProgress {
		sent++
	}
	return sent, err
}

// copyBatch takes the leading small messages.
func (w *Worker) copyBatch(messages []Outgoing) []ucx.Batched {
	if w.batch == nil {
		w.batch = make([]ucx.Batched, batchLen)
	}
	batch := w.batch[:min(len(messages), batchLen)]
	for i := range batch {
		m := &messages[i]
		if len(m.Data) > ucx.BatchBytes {
			return batch[:i]
		}
		batch[i].Set(m.Tag, m.Data)
	}
	return batch
}
