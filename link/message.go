package link

import (
	"github.com/ucxrx/ucxrx/link/internal/carrier"
	"github.com/ucxrx/ucxrx/link/internal/wire"
)

// Message is a received message, call or reply. It is a value; its copies are
// the same message. The zero Message is empty.
type Message struct {
	// Go keeps a struct in registers if it has at most four fields and 32 bytes.
	block *carrier.Block
	from  *Peer
	label label
	place place
}

type label struct{ tag, call uint32 }

type place struct {
	gen  uint32 // the block's
	word int16  // where its frame begins in the block; negative if it fills the block, and has none
	role role
}

// wholeBlock is where a message begins that has no frame.
const wholeBlock = -wire.WordSize

type role uint8

const (
	roleMessage role = iota
	roleReply
	roleCall
	roleStreamCall
	roleRefused // a call that came too late for Shutdown, which no program gets
)

func messageIn(block *carrier.Block, at int, from *Peer, r role) Message {
	return Message{block: block, from: from, place: place{gen: block.Gen, word: int16(at / wire.WordSize), role: r}}
}

// From is the peer that sent the message.
func (m Message) From() *Peer { return m.from }

// Tag is the tag that the sender gave. A reply has its call's.
func (m Message) Tag() uint32 { return m.label.tag }

// IsCall reports whether the sender waits for an answer: Reply or Fail.
func (m Message) IsCall() bool { return m.place.role >= roleCall }

// IsReply reports the answer to a call, which is how a Stream's last message shows.
func (m Message) IsReply() bool { return m.place.role == roleReply }

// Bytes is the message's content, aligned to 8 bytes. It is valid until
// Release, even if the node is closed. Bytes may panic after Release.
func (m Message) Bytes() []byte {
	b := m.block
	switch {
	case b == nil:
		return nil
	case b.Gen != m.place.gen:
		panic("link: Message.Bytes after Release: copy what you need before releasing")
	case m.place.word < 0:
		return b.Mem[:b.Len:b.Len]
	}
	frame := b.Mem[int(m.place.word)*wire.WordSize:]
	_, size := wire.Peek(frame)
	payload := frame[wire.WordSize:][:size:size]
	if m.IsCall() {
		return payload[wire.WordSize:] // after its timeout
	}
	return payload
}

// Release gives the memory back. A second Release does nothing.
func (m Message) Release() {
	if b := m.block; b != nil {
		b.Mutex.Lock()
		release(b, m.place)
		b.Mutex.Unlock()
	}
}

func (m Message) releaseLocked() {
	if m.block != nil {
		release(m.block, m.place)
	}
}

func release(b *carrier.Block, at place) {
	if b.Gen == at.gen && (at.word < 0 || wire.Erase(b.Mem, int(at.word)*wire.WordSize)) {
		b.Drop()
	}
}
