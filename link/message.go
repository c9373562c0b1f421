package link

// Message is a received message, call or reply. It is a value; its copies are
// the same message. The zero Message is empty.
type Message struct {
	// Go keeps a struct in registers if it has at most four fields and 32 bytes.
	f     *frame
	from  *Peer
	label label
	place place
}

type label struct{ tag, call uint32 }

type place struct {
	gen    uint32 // the frame's
	offset uint16 // of the record, in a pack
	role   role
}

type role uint8

const (
	roleMessage role = iota
	roleCall
	roleRefused // a call that came too late for Shutdown, which no program gets
)

// From is the peer that sent the message.
func (m Message) From() *Peer { return m.from }

// Tag is the tag that the sender gave. A reply has its call's.
func (m Message) Tag() uint32 { return m.label.tag }

// IsCall reports whether the sender waits for an answer: Reply or Fail.
func (m Message) IsCall() bool { return m.place.role == roleCall }

// Bytes is the message's content, aligned to 8 bytes. It is valid until
// Release, even if the node is closed. Bytes may panic after Release.
func (m Message) Bytes() []byte {
	switch f := m.f; {
	case f == nil:
		return nil
	case f.gen != m.place.gen:
		panic("link: Message.Bytes after Release: copy what you need before releasing")
	case f.kind != kindPack:
		return f.data
	default:
		record := f.data[m.place.offset:]
		_, _, size := firstRecord(record)
		return record[recordHeader : recordHeader+size : recordHeader+size]
	}
}

// Release gives the memory back. A second Release does nothing.
func (m Message) Release() {
	if m.f == nil {
		return
	}
	mu := m.f.store.mu
	mu.Lock()
	m.releaseLocked()
	mu.Unlock()
}

func (m Message) releaseLocked() {
	switch f := m.f; {
	case f.gen != m.place.gen:
	case f.kind != kindPack:
		f.recycle()
	default:
		f.releaseRecord(m.place.offset / recordHeader)
	}
}

func (f *frame) releaseRecord(at uint16) {
	word, bit := &f.released[at/64], uint64(1)<<(at%64)
	if *word&bit != 0 {
		return
	}
	*word |= bit
	f.unreleased--
	if f.unreleased == 0 {
		clear(f.released[:])
		f.recycle()
	}
}
