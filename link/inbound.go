package link

import (
	"context"

	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// These take what the carrier brings, in order, on whichever goroutine has polled.
// They need the peer's lock, and an error ends the peer.

var errOversize = wire.Violation("a message over MaxSize")

// batch is messages that follow each other in a block, and go to one queue.
type batch struct {
	run
	first               wire.Header
	to                  *Mailbox // nil for the inbox, and for a stream that has ended
	count, calls, bytes int
}

func (p *Peer) hearPack(pack *carrier.Block) (err error) {
	p.moved()
	frames := pack.Mem[:pack.Len]
	for at := 0; at < len(frames) && err == nil; {
		h, size, ok := wire.Next(frames[at:])
		switch {
		case !ok:
			return wire.ErrMalformed
		case h.Kind().IsQueued():
			at, err = p.hearBatch(pack, frames, at)
		default:
			err = p.hearFrame(h, pack, at, frames[at+wire.WordSize:][:size])
			at += wire.Length(size)
		}
	}
	return err
}

// hearBatch takes the message at start, and those behind it that go the same way. It gives their end.
func (p *Peer) hearBatch(pack *carrier.Block, frames []byte, start int) (end int, err error) {
	first, size := wire.Peek(frames[start:])
	b := batch{run: run{block: pack, start: start, end: start}, first: first, to: p.mailboxFor(first)}
	cost := 0
	for h, ok := first, true; ok && (h == first || p.joins(h, &b)); h, size, ok = wire.Next(frames[b.end:]) {
		length := wire.Length(size)
		if h.Kind().IsCall() {
			p.noteCall(h, wire.Timeout(wire.Word(frames[b.end:], 1)))
			size -= wire.WordSize
			b.calls++
		}
		if size > p.node.cfg.MaxSize {
			return 0, errOversize
		}
		b.end, b.count, b.bytes = b.end+length, b.count+1, b.bytes+size
		cost += flow.Cost(h, size)
	}
	sentForMailbox := first.Kind().ForMailbox()
	if b.to != nil && !sentForMailbox {
		if b.to.early += cost; b.to.early > flow.InboxWindow {
			return 0, wire.Violation("messages past the window of their mailbox")
		}
	}
	p.node.group.Lock()
	if b.charge, err = p.inbox.account.Arrive(cost, sentForMailbox, b.to != nil); err != nil {
		p.node.group.Unlock()
		return 0, err
	}
	end = b.end // the queue may move the run
	return end, p.enqueue(&b)
}

// joins reports that a frame with another header goes to the inbox, as b does.
func (p *Peer) joins(h wire.Header, b *batch) bool {
	return b.to == nil && routeOf(b.first) == inboxRoute && routeOf(h) == inboxRoute && p.mailboxFor(h) == nil
}

// mailboxFor gives nil unless a frame with this header goes to a mailbox.
func (p *Peer) mailboxFor(h wire.Header) *Mailbox {
	switch k := h.Kind(); {
	case k.ForMailbox():
		return p.mailboxes[h]
	case k == wire.Message && p.mailboxTags > 0:
		return p.mailboxes[wire.Mail.With(h.Value())]
	}
	return nil
}

func (p *Peer) noteCall(h wire.Header, timeout wire.Timeout) {
	if id, seen := p.requests.Arrive(timeout); seen && h.Kind() == wire.StreamCall {
		s := newStream(p, h.Value())
		s.begin(wire.ToCallee.With(id), wire.ToCaller.With(id))
		p.requests.OnEnd(id, func() { _ = s.close(context.Background(), nil) }) // only a caller has a result
	}
}

// enqueue hands a batch, which has its charge, to its reader. It drops the node's lock.
func (p *Peer) enqueue(b *batch) (err error) {
	n, in, k := p.node, &p.inbox, b.first.Kind()
	queue, reader := &in.queue, &p.arrived
	if b.to != nil {
		queue, reader = b.to.queue, &b.to.arrived
	}
	abandoned := b.to == nil && k.ForStream()
	if !abandoned {
		err = queue.add(&b.run, b.count, p.conn.carrier)
	}
	switch {
	case abandoned || err != nil:
		in.account.Free(b.charge)
		p.drops.Abandoned += uint64(b.count)
		n.stats.Drops.Abandoned += uint64(b.count)
	case b.to != nil:
		reader.WakeOne()
	default:
		n.messages += b.count - b.calls
		if !in.ready.InLine() {
			n.ready.Push(&in.ready, p)
		}
		n.group.Brought(p.conn.carrier.Member())
		reader.WakeOne()
	}
	owes := in.account.Owes()
	n.unlockAndGrant()
	p.received.add(b.count, b.bytes)
	if owes {
		p.sendCredit()
	}
	return err
}

func (p *Peer) sendCredit() {
	p.node.group.Lock()
	credit := p.inbox.account.Settle()
	p.node.unlockAndGrant()
	if credit.Inbox > 0 {
		p.out.signal(wire.InboxCredit.With(uint32(credit.Inbox)))
	}
	if credit.Shared > 0 {
		p.out.signal(wire.SharedCredit.With(uint32(credit.Shared)))
	}
	if credit.Dry {
		p.out.signal(wire.Dry.With(0))
	}
}

// hearFrame takes one that goes into no queue. It begins at this place in its pack.
func (p *Peer) hearFrame(h wire.Header, pack *carrier.Block, at int, payload []byte) error {
	switch k := h.Kind(); k {
	case wire.Reply:
		if len(payload) > p.node.cfg.MaxSize {
			return errOversize
		}
		pack.Keep(1)
		p.received.add(1, len(payload))
		p.hearAnswer(h.Value(), messageIn(pack, at, p, roleReply), nil)
	case wire.Failure, wire.TooLarge:
		p.received.add(1, len(payload))
		p.hearAnswer(h.Value(), Message{}, parseFailure(k, payload))
	case wire.Cancel:
		p.requests.GiveUp(h.Value(), context.Canceled)
	case wire.Expire:
		p.requests.GiveUp(h.Value(), context.DeadlineExceeded)
	case wire.Close:
		p.mover.Move(wire.Mail.With(h.Value()))
		return p.out.windows.Hear(h, payload)
	case wire.Open, wire.InboxCredit, wire.SharedCredit, wire.MailboxCredit, wire.Dry:
		return p.out.windows.Hear(h, payload)
	case wire.Offer, wire.Commit, wire.Withdraw:
		return p.arrivals.hear(p, h, payload)
	case wire.Refuse, wire.Shutdown:
		p.hearRefusal(wire.Word(payload, 0), k == wire.Shutdown)
	case wire.Goodbye:
		p.hearGoodbye()
	default:
		return p.mover.Hear(h, payload)
	}
	return nil
}

// moved is for any sign of life, on which the watchdog and the goodbye may be waiting.
func (p *Peer) moved() {
	p.watchdog.stall.Move()
	if p.conn.phase == leaving {
		p.goodbye.changed.WakeAll()
	}
}
