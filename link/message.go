package link

import (
	"sync/atomic"

	"github.com/ucxrx/ucxrx/rxpool"
)

// frame is a received UCX message, shared by the Messages in it.
type frame struct {
	next *frame
	from *Peer
	m    rxpool.Message
	kind kind
	tag  uint32
	held int    // of the window or the budget
	rest []byte // what Recv has yet to return

	gen      atomic.Uint64 // rises when the frame is recycled
	lent     int
	returned int
	released [packSize / recordHeader / 64]uint64 // a bit for each message
}

func (n *Node) newFrame(m rxpool.Message) *frame {
	f := n.spareFrames
	if f == nil {
		f = new(frame)
	}
	n.spareFrames, f.next, f.m, f.rest = f.next, nil, m, m.Bytes()
	return f
}

func (f *frame) lend(m *Message, tag uint32, data []byte) {
	m.f, m.gen, m.from, m.tag, m.data, m.index = f, f.gen.Load(), f.from, tag, data, uint16(f.lent)
	f.lent++
}

// Message is a received message, call or reply. It is a value; its copies are
// the same message. The zero Message is empty.
type Message struct {
	f      *frame
	gen    uint64
	from   *Peer
	data   []byte
	tag    uint32
	call   uint32
	index  uint16
	isCall bool
}

// From is the peer that sent the message.
func (m Message) From() *Peer { return m.from }

// Tag is the tag that the sender gave. A reply has its call's.
func (m Message) Tag() uint32 { return m.tag }

// IsCall reports whether the sender waits for a Reply.
func (m Message) IsCall() bool { return m.isCall }

// Bytes is the message's content, aligned to 8 bytes. It is valid until
// Release, even if the node is closed. Bytes may panic after Release.
func (m Message) Bytes() []byte {
	if m.f != nil && m.f.gen.Load() != m.gen {
		panic("link: Message.Bytes after Release: copy what you need before releasing")
	}
	return m.data
}

// Release gives the memory back. A second Release does nothing.
func (m Message) Release() {
	if m.f != nil {
		n := m.from.node
		n.mu.Lock()
		m.release()
		n.mu.Unlock()
	}
}

func (m *Message) release() {
	f := m.f
	word, bit := &f.released[m.index/64], uint64(1)<<(m.index%64)
	if f.gen.Load() != m.gen || *word&bit != 0 {
		return
	}
	*word |= bit
	if f.returned++; f.returned < f.lent || len(f.rest) > 0 {
		return
	}
	n := m.from.node
	f.gen.Add(1)
	f.m.Release()
	clear(f.released[:(f.lent+63)/64])
	f.from, f.lent, f.returned = nil, 0, 0
	f.next, n.spareFrames = n.spareFrames, f
}
