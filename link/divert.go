package link

import "fmt"

// These take arriving messages to their mailboxes. They need the peer's lock.

// divert reports whether f has anything left for Recv. If not, it has taken f over.
func (p *Peer) divert(f *frame) (left bool, err error) {
	if f.kind == kindPack {
		return p.divertRecords(f)
	}
	b := p.mailboxes[f.value]
	if f.kind != kindMessage || b == nil {
		return true, nil
	}
	if len(f.data) > smallMax {
		p.withdrawAsk()
	} else {
		p.freeWindow(cost(len(f.data)))
	}
	return false, b.addFrame(f)
}

// divertRecords closes the gaps that it leaves in the pack.
func (p *Peer) divertRecords(f *frame) (left bool, err error) {
	var b *Mailbox // of the record before, which spares most records the map
	freed, kept := cost(len(f.data)), 0
	for rest := f.data; len(rest) > 0 && err == nil; {
		k, tag, size := firstRecord(rest)
		record := rest[:recordSize(size)]
		rest = rest[len(record):]
		if b == nil || b.tag != tag {
			b = p.mailboxes[tag]
		}
		if k != kindMessage || b == nil {
			kept += copy(f.data[kept:], record)
			continue
		}
		f.has.count--
		f.unreleased--
		err = b.addCopy(record[recordHeader:][:size])
	}
	if err != nil || kept == 0 {
		f.recycle()
		p.freeWindow(freed)
		return false, err
	}
	f.data = f.data[:kept]
	p.freeWindow(freed - cost(kept))
	return true, nil
}

// addFrame takes over a frame that is one message. Behind others, a small one is
// copied, or each would keep a page.
func (b *Mailbox) addFrame(f *frame) (err error) {
	switch {
	case b.first != nil && len(f.data) <= packableMax:
		err = b.addCopy(f.data)
	case b.admit():
		b.push(f)
		b.added(len(f.data))
		return nil
	}
	f.recycle()
	return err
}

// addCopy fails for want of memory. That ends the peer, whose Send has returned.
func (b *Mailbox) addCopy(data []byte) error {
	if !b.admit() {
		return nil
	}
	size := recordSize(len(data))
	if b.first == nil || b.last.kind != kindPack || b.last.held+size > len(b.last.data) {
		f, err := b.peer.lane.frames.newPack(size)
		if err != nil {
			return fmt.Errorf("link: receive: %w", err)
		}
		b.push(f)
	}
	f := b.last
	appendRecord(f.data[:f.held], kindMessage, b.tag, data)
	f.held += size
	f.unreleased++
	b.added(len(data))
	return nil
}

// admit reports whether the next message may enter, and else counts it as dropped.
func (b *Mailbox) admit() bool {
	if b.err == nil && b.bytes >= b.limit {
		b.err = fmt.Errorf("link: the mailbox of tag %d has overflowed its limit of %d bytes, and lost all later messages: "+
			"have the sender wait for the receiver", b.tag, b.limit)
	}
	if b.err != nil {
		b.peer.drop(func(d *Drops) { d.Unreceived++ })
	}
	return b.err == nil
}

func (b *Mailbox) added(size int) {
	b.count++
	b.bytes += size + mailboxOverhead
	b.arrival.WakeOne()
}
