package link

import (
	"context"
	"fmt"

	"github.com/ucxrx/ucxrx/internal/wait"
	"github.com/ucxrx/ucxrx/ucp"
)

// Mailbox has one peer's plain messages with one tag, in order, which Recv and
// Handle then do not get. It lets many conversations share a connection, each
// received by its own goroutine.
//
// Its messages count as received when they arrive. So one that nobody reads holds
// nothing else back, and nothing holds its sender back: agree on a window with that.
type Mailbox struct {
	peer  *Peer
	tag   uint32
	limit int

	// Guarded by the peer's lock. Each frame is one message, or a page of small ones
	// in the form of a pack, of which held bytes are in use.
	frameList
	count, bytes int
	err          error // why it takes no more
	arrival      wait.List
}

// mailboxOverhead is what each message counts beyond its size.
const mailboxOverhead = 2 * recordHeader

var errMailboxClosed = fmt.Errorf("link: mailbox is closed: %w", ucp.ErrClosed)

// Mailbox opens one for the messages with this tag that arrive from now on, so open
// it before the peer is asked to send. The caller must Close it.
//
// A message that finds limit bytes unreceived, counting 16 more for each, overflows
// it. That one and all later ones are dropped, and Recv gives an error in their place.
func (p *Peer) Mailbox(tag uint32, limit int) (*Mailbox, error) {
	if limit < 1 {
		return nil, fmt.Errorf("link: a mailbox's limit is %d: use 1 or more", limit)
	}
	b := &Mailbox{peer: p, tag: tag, limit: limit}
	defer p.lock().Unlock()
	if p.mailboxes[tag] != nil {
		return nil, fmt.Errorf("link: tag %d has a mailbox already: close that, or use another tag", tag)
	}
	if p.mailboxes == nil {
		p.mailboxes = make(map[uint32]*Mailbox)
	}
	p.mailboxes[tag] = b
	return b, nil
}

// Recv returns the next message, which the caller must Release. After the last one
// of a peer that has ended, it gives the peer's Err. A Recv that ends with its
// context has consumed nothing.
func (b *Mailbox) Recv(ctx context.Context) (m Message, err error) {
	if err = ctx.Err(); err != nil {
		return m, err
	}
	p := b.peer
	mu := p.lock()
	for b.first == nil && err == nil {
		switch {
		case b.err != nil:
			err = b.err
		case p.phase < wired:
			err = p.cause
		default:
			err = p.await(ctx, &b.arrival)
		}
	}
	if err == nil {
		m = b.take()
	}
	mu.Unlock()
	return m, err
}

// Len is how many messages Recv would return without waiting.
func (b *Mailbox) Len() int {
	defer b.peer.lock().Unlock()
	return b.count
}

// Close drops what is unreceived, and ends each Recv with ucp.ErrClosed. Later
// messages with the tag go to Recv and Handle again. A second Close does nothing.
func (b *Mailbox) Close() {
	p := b.peer
	defer p.lock().Unlock()
	if p.mailboxes[b.tag] != b {
		return
	}
	delete(p.mailboxes, b.tag)
	for b.first != nil {
		b.take().releaseLocked()
	}
	b.err = errMailboxClosed
	b.arrival.WakeAll()
}

func (b *Mailbox) take() Message {
	f := b.first
	m := Message{f: f, from: b.peer, label: label{tag: b.tag}, place: place{gen: f.gen, offset: uint16(b.offset)}}
	size := len(f.data)
	if f.kind == kindPack {
		_, _, size = firstRecord(f.data[b.offset:])
		b.offset += recordSize(size)
	}
	if f.kind != kindPack || b.offset == f.held {
		b.pop()
	}
	b.count--
	b.bytes -= size + mailboxOverhead
	if b.first != nil {
		b.arrival.WakeOne()
	}
	return m
}
