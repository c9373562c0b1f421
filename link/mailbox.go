package link

import (
	"context"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/link/internal/flow"
	"github.com/ucxrx/ucxrx/link/internal/wire"
	"github.com/ucxrx/ucxrx/ucp"
)

// Mailbox has one peer's plain messages with one tag, in order, which Recv and
// Handle then do not get. It lets many conversations share a connection, each
// received by its own goroutine.
//
// A mailbox that is full makes its sender wait, and holds back no other tag or call.
// What it has counts towards MaxBytes.
type Mailbox struct {
	peer   *Peer
	tag    uint32
	limit  int
	header wire.Header // of its frames
	stream *Stream     // that it belongs to, or nil

	// The peer's lock guards these.
	queue   *queue
	debt    flow.Debt
	early   int   // the cost of messages that were sent before the peer had heard of it
	err     error // why it takes no more
	arrived wait.List
}

var errMailboxClosed = fmt.Errorf("link: mailbox is closed: %w", ucp.ErrClosed)

// Mailbox opens one for the messages with this tag that arrive from now on, so open
// it before the peer is asked to send. The caller must Close it.
//
// The limit is its window: the peer's Send waits while that many bytes are unreceived,
// counting 16 more for each message. They are given back a quarter of the limit at a time.
func (p *Peer) Mailbox(tag uint32, limit int) (*Mailbox, error) {
	b := &Mailbox{peer: p, tag: tag, limit: limit, header: wire.Mail.With(tag), queue: new(queue), debt: flow.NewDebt(limit)}
	defer p.lock().Unlock()
	switch {
	case limit < 1:
		return nil, fmt.Errorf("link: a mailbox's limit is %d: use 1 or more", limit)
	case p.mailboxes[b.header] != nil:
		return nil, fmt.Errorf("link: tag %d has a mailbox already: close that, or use another tag", tag)
	case p.mailboxTags == flow.MostMailboxes:
		return nil, fmt.Errorf("link: the peer has %d mailboxes, which is the limit: close some", flow.MostMailboxes)
	}
	p.mailboxes[b.header] = b
	p.mailboxTags++
	b.announce()
	return b, nil
}

func (b *Mailbox) announce() { b.peer.out.signal(wire.Open.With(b.tag), uint64(b.limit)) }

// Recv returns the next message, which the caller must Release. After the last one
// of a peer that has ended, it gives the peer's Err. A Recv that ends with its
// context has consumed nothing.
func (b *Mailbox) Recv(ctx context.Context) (m Message, err error) {
	if err = ctx.Err(); err != nil {
		return m, err
	}
	mu := b.peer.lock()
	m, err = b.next(ctx)
	mu.Unlock()
	return m, err
}

func (b *Mailbox) next(ctx context.Context) (Message, error) {
	for b.queue.empty() {
		err := b.err
		if err == nil {
			err = b.peer.awaitMessage(ctx, b.header, &b.arrived)
		}
		if err != nil {
			return Message{}, err
		}
	}
	m := b.take()
	if b.debt.Due() && b.err == nil {
		b.peer.out.signal(wire.MailboxCredit.With(0), uint64(b.header), uint64(b.debt.Pay()))
	}
	return m, nil
}

func (b *Mailbox) take() Message {
	p := b.peer
	_, block, at, spent := b.queue.take()
	m := messageIn(block, at, p, roleMessage)
	m.label.tag = b.tag
	b.debt.Add(len(m.Bytes()) + flow.Overhead)
	if spent {
		p.node.group.Lock()
		p.inbox.account.Free(b.queue.pop())
		p.node.unlockAndGrant()
	}
	if b.queue.count > 0 {
		b.arrived.WakeOne()
	}
	return m
}

// Len is how many messages Recv would return without waiting.
func (b *Mailbox) Len() int {
	defer b.peer.lock().Unlock()
	return b.queue.count
}

// Close drops what is unreceived, and ends each Recv with ucp.ErrClosed. Later
// messages with the tag go to Recv and Handle again. A second Close does nothing.
func (b *Mailbox) Close() {
	p := b.peer
	defer p.lock().Unlock()
	if b.err == nil {
		b.shut(errMailboxClosed)
		p.mailboxTags--
		p.out.signal(wire.Close.With(b.tag))
		b.dropAll()
	}
}

// shut has the mailbox take no more.
func (b *Mailbox) shut(why error) {
	delete(b.peer.mailboxes, b.header)
	b.err = why
	b.arrived.WakeAll()
}

func (b *Mailbox) dropAll() {
	if count := uint64(b.queue.count); count > 0 {
		b.peer.drop(func(d *Drops) { d.Abandoned += count })
	}
	for b.queue.count > 0 {
		b.take().releaseLocked()
	}
}
