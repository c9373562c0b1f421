package ucp

import "context"

// Outgoing is one message for SendBatch.
type Outgoing struct {
	Tag  Tag
	Data []byte
}

// batchLen is how many messages go to C in one call.
const batchLen = 64

// SendBatch is Send for each message in turn, and faster for messages of up to
// 64 bytes. It returns how many were sent. If ctx ends, the one after those may
// still arrive.
func (ep *Endpoint) SendBatch(ctx context.Context, messages []Outgoing) (sent int, err error) {
	w := ep.w
	w.mu.Lock()
	defer w.mu.Unlock()
	for sent < len(messages) && err == nil {
		if err = ctx.Err(); err == nil {
			var n int
			n, err = ep.sendSome(ctx, messages[sent:])
			sent += n
		}
		if w.mu.Wanted.Load() != 0 {
			w.mu.GiveWay()
		}
	}
	return sent, err
}

func (ep *Endpoint) sendSome(ctx context.Context, messages []Outgoing) (int, error) {
	if m := messages[0]; len(m.Data) > batchBytes {
		if err := ep.send(ctx, m.Tag, m.Data); err != nil {
			return 0, err
		}
		return 1, nil
	}
	o, err := ep.admitSend(ctx)
	if err != nil {
		return 0, err
	}
	sent, s := cSendBatch(ep.c, o.c, ep.w.pack(messages))
	ep.sends += uint64(sent)
	if err = ep.finishSend(ctx, o, s, batchBytes); err == nil && s == statusInProgress {
		sent++
	}
	return sent, err
}

// pack copies the leading small messages, which is cheaper than pinning them.
func (w *Worker) pack(messages []Outgoing) []cBatched {
	if w.batch == nil {
		w.batch = make([]cBatched, batchLen)
	}
	n := 0
	for ; n < min(len(messages), batchLen) && len(messages[n].Data) <= batchBytes; n++ {
		b := &w.batch[n]
		b.tag = cUint64(messages[n].Tag)
		b.length = cUint64(copy(goBytes(&b.data[0], batchBytes), messages[n].Data))
	}
	return w.batch[:n]
}
